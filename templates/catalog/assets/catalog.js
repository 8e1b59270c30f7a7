// Every page reads well without this script. It adds instant search, and keeps a static site's times current.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];

function search(text) {
  const words = text.toLowerCase().split(/\s+/);
  const cards = all(".card");
  for (const card of cards) card.hidden = !words.every((word) => card.dataset.words.includes(word));
  const count = cards.filter((card) => !card.hidden).length;
  document.querySelector(".count").textContent = `${count.toLocaleString("en")} dataset${count === 1 ? "" : "s"}`;
  document.querySelector(".no-match").hidden = count > 0;
}

if (document.querySelector("[data-unfiltered]")) {
  const input = document.querySelector(".hero input");
  input.value ||= new URLSearchParams(location.search).get("q") ?? "";
  input.addEventListener("input", () => search(input.value));
  search(input.value);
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
