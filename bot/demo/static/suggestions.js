// The suggestions, and the two panes that a narrow screen shows only on request.

import { $, button, element, say } from "./dom.js";
import { SETTLE_MS, unsettle } from "./scroller.js";

const tried = new Set(JSON.parse(sessionStorage.getItem(location.pathname) ?? "[]"));
const openers = [...document.querySelectorAll("[aria-controls]")];
let shown = null; // This holds the arguments of the last drawing.
let busy = false;

function openPane(wanted) {
  for (const opener of openers) {
    opener.setAttribute("aria-expanded", opener === wanted);
    $(opener.getAttribute("aria-controls")).classList.toggle("open", opener === wanted);
  }
  unsettle(); // A second tap would land on whatever the pane has covered.
}

function setBusy(value) {
  busy = value;
  for (const node of document.querySelectorAll(".suggestion")) node.setAttribute("aria-disabled", busy);
}

// All suggestions rest for a moment after one is sent, since another may have taken its place.
async function choose({ key, text }, { detail: clicks }) {
  if (busy || clicks > 1) return;
  const { chat, send } = shown;
  setBusy(true);
  openPane(null);
  if (await send(text)) {
    sessionStorage.setItem(location.pathname, JSON.stringify([...tried.add(`${chat} ${key}`)]));
    drawSuggestions(shown);
  }
  setTimeout(setBusy, SETTLE_MS, false);
}

export function drawSuggestions({ chat, menu, send }) {
  shown = { chat, menu, send };
  const isTried = ({ key }) => tried.has(`${chat} ${key}`);
  const all = menu.flatMap((section) => section.suggestions);
  const next = all.find((suggestion) => !isTried(suggestion));

  function draw(suggestion) {
    const [, command, task] = suggestion.text.match(/^(\/\w+)?(.*)$/s);
    const text = element("span", "text", command && element("code", "", command), task);
    const node = button("suggestion", (event) => choose(suggestion, event), text, element("small", "", suggestion.shows));
    node.classList.toggle("tried", isTried(suggestion));
    node.classList.toggle("next", suggestion === next);
    node.dataset.key = suggestion.key;
    return node;
  }

  const focused = document.activeElement.dataset.key;
  $("menu").replaceChildren(
    ...menu.map(({ key, title, suggestions }) => element("section", key, element("h2", "", title), ...suggestions.map(draw))),
  );
  [...$("menu").querySelectorAll("button")].find((node) => node.dataset.key === focused)?.focus();
  Object.assign($("first"), { textContent: all[0].text, onclick: (event) => choose(all[0], event) });
  Object.assign($("next"), { hidden: !next, onclick: (event) => choose(next, event) });
  $("next").replaceChildren(element("small", "", say("next")), next?.text ?? "");
  setBusy(busy);
}

for (const opener of openers) opener.onclick = () => openPane(opener);
for (const closer of document.querySelectorAll(".close, #shade")) closer.onclick = () => openPane(null);
document.addEventListener("keydown", ({ key }) => key === "Escape" && openPane(null));
