// Draws messages and files. `on` holds what their buttons do.

import { button, element, say } from "./dom.js";
import { guarded } from "./scroller.js";

// A chat command in plain text, such as /status. A path, such as /tmp/x, is none.
const COMMAND = /((?<![\w/.~<>-])\/[a-z]{2,}(?![\w/]|\.\w))/;

function row(className, key, ...children) {
  const node = element("div", className, ...children);
  node.dataset.row = key;
  return node;
}

function plain(text) {
  const parts = text.split(COMMAND).map((part, index) => (index % 2 ? element("code", "", part) : part));
  return element("p", "plain", ...parts);
}

function drawBlock({ html, code, text, image, file, mention }) {
  if (image) return Object.assign(element("img", "picture"), { src: `attachments/${image}`, alt: say("image") });
  if (file) return Object.assign(element("a", "file", text), { href: `attachments/${file}`, download: text });
  if (mention) return element("p", "mention", mention);
  if (html !== undefined) return Object.assign(element("div", "markdown"), { innerHTML: html });
  return code !== undefined ? element("pre", "", code) : plain(text);
}

function drawButtons({ id, buttons }, on) {
  const nodes = buttons.map(({ label, style }) => {
    const node = button("", guarded(() => on.press(id, label)), label);
    node.dataset.style = style;
    return node;
  });
  return row("buttons", JSON.stringify([id, buttons]), ...nodes);
}

function drawFooter({ id, seen, changed, editable_text: text }, on) {
  return row(
    "footer",
    id,
    text && button("", () => on.edit(id, text), say("edit")),
    text && button("", guarded(() => on.recall(id)), say("recall")),
    changed && element("span", "", say("edited")),
    seen && element("span", "seen", say("seen")),
  );
}

function drawTopicLink({ id, replies }, on) {
  const count = element("span", "", say("replies", { count: replies }));
  return button("topic-link", () => on.open(id), count, say("open_topic"));
}

export function drawMessage(message, on) {
  const { header, quote, author, topic } = message;
  const link = topic && drawTopicLink(topic, on);
  if (message.recalled) return element("article", "recalled", say("recalled"), link);
  const body = element("div", "body", quote && element("p", "quote", quote), ...message.blocks.map(drawBlock));
  if (message.buttons.length) body.append(drawButtons(message, on));
  const bubble = element("div", header ? "bubble card" : "bubble", header && element("div", "title", header.title), body, link);
  if (header) bubble.dataset.colour = header.colour;
  if (message.mine) return element("article", "mine", bubble, drawFooter(message, on));
  const name = author && element("p", "author", author);
  const avatar = element("span", author ? "avatar" : "avatar logo", author ? "👤" : "C");
  avatar.setAttribute("aria-hidden", true);
  return element("article", author ? "other" : "bot", avatar, element("div", "said", name, bubble));
}

export function drawWaiting({ id, text }, on) {
  const cancel = button("", guarded(() => on.cancel(id)), say("cancel"));
  const bubble = element("div", "bubble", element("div", "body", plain(text)));
  return element("article", "mine", bubble, row("footer", id, element("span", "", say("waiting")), cancel));
}

const SIGNS = { "+": "ins", "-": "del", " ": "span" };

export function drawFile({ name, state, lines }) {
  const summary = element("summary", "", element("span", "name", name), state && element("span", `state ${state}`, say(state)));
  const text = element("pre", "", ...lines.map(([sign, line]) => element(SIGNS[sign], "", line || " ")));
  return Object.assign(element("details", "", summary, text), { open: state === "new" || state === "changed" });
}
