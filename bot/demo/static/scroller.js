// Keeps the newest message in view, and keeps a click from landing on a button that was not there a moment ago.

import { $ } from "./dom.js";

export const SETTLE_MS = 900;

const scroller = $("scroller");
let following = true;
let lastTop = 0;
let places = new Map(); // This maps the key of each row of buttons to where it was last seen.
const settledAt = new Map();
const pressed = new Set();

// A row's key changes with its buttons, and survives a redraw that keeps them.
const rows = () => [...scroller.querySelectorAll("[data-row]")];
const measure = () => new Map(rows().map((row) => [row.dataset.row, row.getBoundingClientRect().top]));

function paint() {
  for (const row of rows()) {
    const key = row.dataset.row;
    const settling = performance.now() < (settledAt.get(key) ?? 0);
    row.classList.toggle("pressed", pressed.has(key));
    for (const button of row.querySelectorAll("button")) {
      button.disabled = pressed.has(key);
      button.setAttribute("aria-disabled", settling || button.disabled); // Unlike `disabled`, this keeps the focus.
    }
  }
}

export function unsettle(keys = places.keys()) {
  for (const key of keys) settledAt.set(key, performance.now() + SETTLE_MS);
  paint();
  setTimeout(paint, SETTLE_MS + 20);
}

// Call this after any change of the layout. The reader's own scrolling is no such change.
export function laidOut() {
  if (following) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  const before = places;
  places = measure();
  unsettle([...places.keys()].filter((key) => !(Math.abs(places.get(key) - before.get(key)) < 2)));
}

export function follow() {
  following = true;
  $("latest").hidden = true;
  laidOut();
}

export function announce() {
  if (!following) $("latest").hidden = false;
}

// Wraps a row's action. The row is disabled until the action has finished, and a little longer.
export function guarded(action) {
  return async ({ currentTarget: button, detail: clicks }) => {
    if (clicks > 1 || button.getAttribute("aria-disabled") === "true") return;
    const key = button.closest("[data-row]").dataset.row;
    pressed.add(key);
    paint();
    try {
      await action();
    } finally {
      pressed.delete(key);
      unsettle([key]);
    }
  };
}

// Content that grows, such as an image that has loaded, does not end the following. Only scrolling up does.
scroller.onscroll = () => {
  if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40) following = true;
  else if (scroller.scrollTop < lastTop) following = false;
  if (following) $("latest").hidden = true;
  if (scroller.scrollTop !== lastTop) places = measure();
  lastTop = scroller.scrollTop;
};

const observer = new ResizeObserver(laidOut);
observer.observe(scroller);
observer.observe($("content"));
$("latest").onclick = follow;
