// Keeps the page fresh: fetches it again and changes only what differs, so that focus, selection and scrolling stay.
"use strict";

const TIME_STYLES = {
  "": { hour: "2-digit", minute: "2-digit", second: "2-digit" },
  minute: { hour: "2-digit", minute: "2-digit" },
  clock: { weekday: "long", month: "long", day: "numeric", hour: "2-digit", minute: "2-digit" },
};
const MOST_OUTPUT = 1 << 20;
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

// What both texts begin with is left alone, and with it any selection there.
function rewrite(node, text) {
  let same = 0;
  while (same < text.length && node.data[same] === text[same]) same++;
  node.replaceData(same, node.length - same, text.slice(same));
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.matches?.(".terminal[id]")) return extend(old, fresh);
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return rewrite(old, fresh.data);
  // A canvas has its size from the script that draws it.
  const kept = old.nodeName === "CANVAS" ? ["width", "height"] : [];
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !kept.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

// A child with an id stays itself, whatever comes and goes around it. The others are matched by their place.
function patchChildren(old, fresh) {
  const named = new Map([...old.children].map((child) => [child.id, child]));
  let next = old.firstChild;
  const dropUpTo = (end) => {
    while (next !== end) {
      const gone = next;
      next = next.nextSibling;
      gone.remove();
    }
  };
  for (const child of [...fresh.childNodes]) {
    const twin = child.id ? named.get(child.id) : next?.id ? null : next;
    if (twin?.parentNode === old) {
      dropUpTo(twin);
      next = twin.nextSibling;
      patch(twin, child);
    } else {
      old.insertBefore(child, next);
    }
  }
  dropUpTo(null);
}

// A job's output only grows. Each refresh brings the lines that have been completed, and the one that is still open.
function extend(terminal, fresh) {
  const { seen, skipped } = fresh.dataset;
  if (!seen) return;
  const following = isFollowed(terminal);
  const [settled, open] = fresh.children;
  if (skipped === undefined) {
    terminal.replaceChildren(settled, open);
  } else if (skipped > 0) {
    const gap = Object.assign(document.createElement("i"), { textContent: `\n(${skipped} bytes are left out here)\n` });
    terminal.append(gap, settled, open);
  } else {
    const last = terminal.lastChild;
    rewrite(last.firstChild ?? last.appendChild(new Text()), settled.textContent || open.textContent);
    if (settled.textContent) terminal.append(open);
  }
  terminal.dataset.seen = seen;
  terminal.hidden = !terminal.textContent;
  if (!following) return;
  while (terminal.children.length > 2 && terminal.textContent.length > MOST_OUTPUT) terminal.firstChild.remove();
  terminal.scrollTo(0, 1e9);
}

function isFollowed(terminal) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(terminal, true);
  return !selected && terminal.scrollHeight - terminal.scrollTop - terminal.clientHeight < 8;
}

function show(page) {
  const signedIn = (root) => Boolean(root.querySelector(".bar nav"));
  if (page.body.dataset.edition !== document.body.dataset.edition || signedIn(page) !== signedIn(document)) {
    return location.reload();
  }
  const before = [...document.querySelectorAll(".terminal")];
  localiseTimes(page);
  patch(document.querySelector("main"), page.querySelector("main"));
  document.title = page.title;
  document.body.dataset.refresh = page.body.dataset.refresh;
  showEnds(before);
  document.dispatchEvent(new Event("refreshed"));
}

function showEnds(except = []) {
  for (const terminal of document.querySelectorAll(".terminal")) {
    if (!except.includes(terminal)) terminal.scrollTo(0, 1e9);
  }
}

function freshAddress() {
  const address = new URL(location.href);
  const seen = [...document.querySelectorAll(".terminal[data-seen]")].map(({ id, dataset }) => `${id}:${dataset.seen}`);
  if (seen.length) address.searchParams.set("seen", seen);
  return address;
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
    const answer = await fetch(freshAddress(), { signal: AbortSignal.timeout(8000) });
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
showEnds();
planRefresh();
document.addEventListener("visibilitychange", refresh);
