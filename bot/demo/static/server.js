// Calls to the demo, and the line in which their problems are shown.

import { $, say } from "./dom.js";

// Paths are relative, so each request carries the token in the page's own URL.
export async function call(method, path, body) {
  const payload = body instanceof Blob ? body : body && JSON.stringify(body);
  const response = await fetch(path, { method, body: payload }).catch(() => {
    throw new Error(say("offline"));
  });
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? {} : response.json();
}

export function report(problem) {
  $("problem").textContent = problem;
  $("problem").hidden = !problem;
}

// Returns the answer, or nothing if the call failed.
export async function act(method, path, body) {
  report("");
  return call(method, path, body).catch((error) => report(error.message));
}
