// Keeps the page fresh: fetches it again and changes only what differs, so that focus, selection and scrolling stay.
"use strict";

const TIME_STYLES = {
  "": { hour: "2-digit", minute: "2-digit", second: "2-digit" },
  minute: { hour: "2-digit", minute: "2-digit" },
  clock: { weekday: "long", month: "long", day: "numeric", hour: "2-digit", minute: "2-digit" },
};
const timeFormats = new Map();
let lastHeard = new Date();
let nextRefresh;
let latestRequest = 0;

function formatTime(date, style = "") {
  const now = new Date();
  const options = { hourCycle: "h23", ...TIME_STYLES[style] };
  if (date.toDateString() !== now.toDateString()) Object.assign(options, { month: "short", day: "numeric" });
  if (date.getFullYear() !== now.getFullYear()) options.year = "numeric";
  const key = JSON.stringify(options);
  if (!timeFormats.has(key)) timeFormats.set(key, new Intl.DateTimeFormat("en-GB", options));
  return timeFormats.get(key).format(date);
}

function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = formatTime(new Date(time.dateTime), time.dataset.style);
  }
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  // A canvas has its size from the script that draws it.
  const kept = old.nodeName === "CANVAS" ? ["width", "height"] : [];
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !kept.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((child, index) => (index < olds.length ? patch(olds[index], child) : old.append(child)));
  olds.slice(freshes.length).forEach((child) => child.remove());
}

function show(page) {
  const signedIn = (root) => Boolean(root.querySelector(".bar nav"));
  if (page.body.dataset.edition !== document.body.dataset.edition || signedIn(page) !== signedIn(document)) {
    return location.reload();
  }
  const before = document.querySelector(".terminal");
  const following = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 8;
  localiseTimes(page);
  patch(document.querySelector("main"), page.querySelector("main"));
  document.title = page.title;
  document.body.dataset.refresh = page.body.dataset.refresh;
  if (following) followOutput();
  document.dispatchEvent(new Event("refreshed"));
}

function followOutput() {
  document.querySelector(".terminal")?.scrollTo(0, 1e8);
}

// A wall screen that goes on showing green for a dead server would be worse than none.
function markStale(stale) {
  const banner = document.getElementById("stale");
  banner.textContent = `The server does not answer. This is how things stood at ${formatTime(lastHeard)}.`;
  banner.hidden = !stale;
}

async function refresh() {
  const [request, began] = [++latestRequest, performance.now()];
  clearTimeout(nextRefresh);
  if (document.hidden || !Number(document.body.dataset.refresh)) return;
  let page;
  try {
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(8000) });
    page = new DOMParser().parseFromString(await answer.text(), "text/html");
  } catch {
    page = null;
  }
  if (request !== latestRequest) return;
  const ours = page?.body.dataset.edition;
  if (ours) {
    lastHeard = new Date();
    show(page);
  }
  markStale(!ours);
  // A busy server is asked less often.
  planRefresh(Math.min(20 * (performance.now() - began), 10000));
}

function planRefresh(atLeast = 0) {
  nextRefresh = setTimeout(refresh, Math.max(1000 * document.body.dataset.refresh, atLeast));
}

localiseTimes(document);
followOutput();
planRefresh();
document.addEventListener("visibilitychange", refresh);
