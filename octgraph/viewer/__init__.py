"""The viewer: a local server, and the page that it gives to the browser."""
