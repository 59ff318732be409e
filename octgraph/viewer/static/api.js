// Requests to the server. Each tab has corrections of its own there, until it saves them.

const tab = crypto.randomUUID();
const address = (path, query = {}) => `${path}?${new URLSearchParams({ ...query, tab })}`;

async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server does not answer. Is octgraph view still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const json = async kind => (await request(address(`data/${kind}`))).json();
export const buffer = async (path, query) => (await request(address(path, query))).arrayBuffer();

export async function picture(kind) {
  return createImageBitmap(await (await request(address(`data/${kind}`))).blob());
}

export async function post(action, body) {
  const options = { method: "POST", body: JSON.stringify(body) };
  return (await request(address(`do/${action}`), options)).json();
}

export const close = () => navigator.sendBeacon(address("do/close"), "{}");

export function fromBase64(text) {
  const characters = atob(text), bytes = new Uint8Array(characters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = characters.charCodeAt(at);
  return bytes;
}
