// Every page reads well without this script. It adds instant search, and keeps a static site's times current.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];

// The same steps as fold() in esker/reading/search.py.
const ACCENTS = /[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670]/g;
const PLAIN_LETTERS = { ß: "ss", æ: "ae", œ: "oe", þ: "th", ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ς: "σ", "’": "'" };
function fold(text) {
  const bare = text.normalize("NFKD").toLowerCase().replace(ACCENTS, "");
  return [...bare].map((letter) => PLAIN_LETTERS[letter] ?? letter).join("").normalize("NFC");
}

function search(text) {
  const words = fold(text).split(/[\p{White_Space}\x1c-\x1f]+/u);
  const cards = all(".card");
  for (const card of cards) card.hidden = !words.every((word) => card.dataset.words.includes(word));
  const count = cards.filter((card) => !card.hidden).length;
  document.querySelector(".count").textContent = `${count.toLocaleString("en")} dataset${count === 1 ? "" : "s"}`;
  document.querySelector(".no-match").hidden = count > 0;
}

// The query is kept in the address, so that Back returns to it.
if (document.querySelector("[data-unfiltered] .card")) {
  const input = document.querySelector(".hero input");
  const restore = () => search((input.value = new URLSearchParams(location.search).get("q") ?? ""));
  input.addEventListener("input", () => {
    search(input.value);
    history.replaceState(null, "", location.pathname + (input.value && `?${new URLSearchParams({ q: input.value })}`));
  });
  input.form.addEventListener("submit", (event) => event.preventDefault());
  // Going Back, a browser empties the box after the script has run.
  addEventListener("pageshow", (event) => (event.persisted || !input.value) && restore());
  if (input.value === input.defaultValue) restore();
  else search(input.value);
}

// Pointing at a name in a chart's legend picks out its line, for those who cannot tell the colours apart.
for (const name of all(".legend li")) {
  const others = name.closest("figure").querySelectorAll(`.line:not(.${name.className})`);
  const fade = (on) => others.forEach((line) => line.classList.toggle("faded", on));
  name.tabIndex = 0;
  for (const event of ["pointerenter", "focus"]) name.addEventListener(event, () => fade(true));
  for (const event of ["pointerleave", "blur"]) name.addEventListener(event, () => fade(false));
}

// Pointing at a chart shows the figures of the nearest time, as its tables have them.
for (const plot of all(".plot")) {
  const area = plot.querySelector(".area");
  const tables = [...plot.closest("figure").querySelectorAll("table")];
  const places = tables.map((table) => table.dataset.places.split(" ").map(Number));
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const readout = make("ul", { className: "readout" });
  const cursor = document.createElementNS(area.namespaceURI, "line");
  cursor.classList.add("cursor");

  function show(event) {
    const box = area.getBoundingClientRect();
    const pointer = (100 * (event.clientX - box.left)) / box.width;
    const nearest = places.flat().reduce((best, each) => (Math.abs(each - pointer) < Math.abs(best - pointer) ? each : best));
    readout.replaceChildren();
    let heading;
    tables.forEach((table, line) => {
      const [time, value] = table.tBodies[0].rows[places[line].indexOf(nearest)]?.cells ?? [];
      if (!time) return;
      // A year and its first month lie at one place.
      if (heading !== time.textContent) readout.append(make("li", { className: "soft", textContent: (heading = time.textContent) }));
      const item = readout.appendChild(make("li", { className: `s${line + 1}` }));
      item.append(make("bdi", { textContent: table.caption.textContent }), make("b", { textContent: value.textContent }));
    });
    for (const [name, value] of Object.entries({ x1: nearest, x2: nearest, y2: 100 })) cursor.setAttribute(name, `${value}%`);
    area.append(cursor);
    plot.append(readout);
    const x = plot.clientWidth - box.width * (1 - nearest / 100);
    const left = nearest > 50 ? x - readout.offsetWidth - 12 : x + 12;
    readout.style.left = `${Math.max(0, Math.min(left, plot.clientWidth - readout.offsetWidth))}px`;
  }
  for (const name of ["pointerdown", "pointermove"]) plot.addEventListener(name, show);
  // A finger leaves as soon as it is lifted, so its figures stay until it touches something else.
  const hide = () => (cursor.remove(), readout.remove());
  plot.addEventListener("pointerleave", (event) => event.pointerType === "touch" || hide());
  addEventListener("pointerdown", hide, { capture: true });
}

const UNITS = { year: 31557600, month: 2629800, day: 86400, hour: 3600, minute: 60 };
for (const time of all("time[data-ago]")) {
  const seconds = (Date.now() - Date.parse(time.dateTime)) / 1000;
  const unit = Object.keys(UNITS).find((name) => seconds >= UNITS[name]);
  time.textContent = unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / UNITS[unit]), unit) : "just now";
}

for (const pill of all("[data-late-at]")) {
  if (Date.now() >= Date.parse(pill.dataset.lateAt)) {
    pill.classList.replace("fresh", "late");
    pill.textContent = pill.dataset.lateText;
  }
}

// A static site learns its own address only here.
for (const address of all("[data-root]")) {
  address.textContent = new URL(address.dataset.root, location.href).href.replace(/\/$/, "");
}

for (const button of navigator.clipboard ? all(".snippet button") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.parentElement.querySelector("pre").textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}
