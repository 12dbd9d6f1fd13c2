// Building elements, and the page's words.

export const $ = (id) => document.getElementById(id);

// Strings among the children become text nodes, never markup.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

export function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button", onclick });
}

const drawn = new WeakMap();

// Redraws only the children whose items changed, so selections and focus survive. Says whether any did.
export function sync(parent, items, draw) {
  const old = new Map([...parent.children].map((node) => [drawn.get(node), node]));
  const nodes = items.map((item) => {
    const state = document.documentElement.lang + JSON.stringify(item);
    const node = old.get(state) ?? draw(item);
    old.delete(state);
    drawn.set(node, state);
    return node;
  });
  const changed = old.size > 0 || nodes.length !== parent.children.length;
  old.forEach((node) => node.remove());
  nodes.forEach((node, index) => parent.children[index] === node || parent.insertBefore(node, parent.children[index] ?? null));
  return changed;
}

let words = { offline: "The demo is not answering. Is it still running?" };

export const say = (key, values = {}) => words[key].replace(/\{(\w+)\}/g, (_, name) => values[name]);

export function speak(language, itsWords) {
  words = itsWords;
  document.documentElement.lang = language;
  document.title = say("title");
  for (const node of document.querySelectorAll("[data-text]")) node.textContent = say(node.dataset.text);
  for (const node of document.querySelectorAll("[data-label]")) {
    node.setAttribute("aria-label", say(node.dataset.label));
    if (node.matches("button")) node.title = say(node.dataset.label);
  }
}
