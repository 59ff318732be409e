// Corrections: sent to the server one after another, and its answers taken into the state.

import * as api from "./api.js";
import { complain, state, tell, update } from "./state.js";

let queue = Promise.resolve(), measuring = null;

function inTurn(job) {
  queue = queue.then(async () => {
    document.body.classList.add("busy");
    await job().catch(complain);
    document.body.classList.remove("busy");
  });
}

function take(progress) {
  const { size, surfaces } = state.scan, patch = new Float32Array(api.fromBase64(progress.heights).buffer);
  const length = patch.length / surfaces.length;
  surfaces.forEach((_, surface) => {
    const rows = patch.subarray(surface * length, (surface + 1) * length);
    state.heights.set(rows, (surface * size.y + progress.firstBscan) * size.x);
  });
  const labels = progress.labels ? api.fromBase64(progress.labels) : state.labels;
  update({ progress, labels, version: state.version + 1 });
}

/** Measuring takes longer than a correction, so it waits for a pause in the clicking. */
function measureSoon(milliseconds) {
  clearTimeout(measuring);
  const measure = async () => {
    const { version } = state, findings = await api.json("findings");
    if (version === state.version) update({ findings });
  };
  measuring = setTimeout(() => measure().catch(complain), milliseconds);
}

export function act(action, details = {}) {
  inTurn(async () => {
    if (action === "save") tell("Saving…");
    take(await api.post(action, { ...details, revision: state.progress.revision }));
    measureSoon(action === "surface" ? 500 : 0);
    if (action === "save") tell("Saved, with its measurements and report.");
    else tell(state.progress.isSaved ? "" : "There are unsaved changes.");
  });
}

/** Do with a click at `place` what the chosen tool does. */
export function correct({ y, x, z }) {
  const surface = state.scan.surfaces[state.surface].name;
  if (state.tool === "surface") act("surface", { surface, y, x, z, radius_um: state.radius });
  else if (state.tool !== "look") act(state.tool, { y, x });
}

export function exportDataSet() {
  inTurn(async () => {
    if (!state.progress.isSaved) throw new Error("Save first: only saved corrections are exported.");
    tell(`Wrote ${(await api.post("export", {})).manifest}`);
  });
}
