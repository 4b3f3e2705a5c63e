// Keeps #live current: fetches the page again and changes only what differs, so focus, scroll and selection stay.
// Give rows that can move a `data-key`, and sections that come and go an `id`.
"use strict";

const live = (() => {
  const EVERY_MS = 2000;
  const TIMEOUT_MS = 15000;
  let timer;
  let latest = 0;
  let heardAt = new Date();

  const keyOf = (node) => (node.nodeType === Node.ELEMENT_NODE && (node.getAttribute("id") || node.dataset.key)) || "";
  const identity = (node) => `${node.nodeName}:${keyOf(node)}`;

  function morph(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      old.nodeValue = fresh.nodeValue;
    } else if (old !== document.activeElement || !old.matches("input, select")) {
      morphAttributes(old, fresh);
      morphChildren(old, fresh);
    }
  }

  function morphAttributes(old, fresh) {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue; // The reader decides what is open.
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
  }

  function morphChildren(old, fresh) {
    const spare = new Map();
    for (const child of old.childNodes) {
      if (!spare.has(identity(child))) spare.set(identity(child), []);
      spare.get(identity(child)).push(child);
    }
    const wanted = [...fresh.childNodes].map((child) => {
      const match = spare.get(identity(child))?.shift();
      if (match) morph(match, child);
      return match ?? child;
    });
    for (const child of [...spare.values()].flat()) child.remove();

    // Moving a node drops its focus, so the others move around the one that holds it.
    let next = old.firstChild;
    for (const child of wanted) {
      if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
      else old.insertBefore(child, next);
    }
  }

  function showState(problem) {
    const stale = document.getElementById("stale");
    const pulse = document.getElementById("pulse");
    const text = problem && `${problem} This page is from ${heardAt.toLocaleTimeString()} and may be out of date. Retrying.`;
    if (stale.lastElementChild.textContent !== text) stale.lastElementChild.textContent = text;
    stale.hidden = !problem;
    const doubtful = Boolean(problem || document.querySelector("[data-doubt]"));
    pulse.toggleAttribute("data-doubtful", doubtful);
    pulse.textContent = doubtful ? "Not current" : "Live";
  }

  // Credentials in the address bar would make `fetch` refuse a relative address.
  const request = (path, options) => fetch(new URL(path, location.origin), { redirect: "manual", ...options });
  const parse = (html) => new DOMParser().parseFromString(html, "text/html");
  const signedOut = (response) => response.type === "opaqueredirect" || response.status === 401;

  async function load() {
    try {
      const response = await request(location.pathname + location.search, { signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (signedOut(response)) return { problem: "You are signed out; reload to sign in." };
      const page = parse(await response.text());
      if (response.status < 500 && page.getElementById("live")) return { page };
      return { problem: `Flower answered with error ${response.status}.` };
    } catch {
      return { problem: "Flower is not answering." };
    }
  }

  async function update() {
    clearTimeout(timer);
    const mine = ++latest;
    if (document.hidden) return;
    const { page, problem = "" } = await load();
    if (mine !== latest) return;
    timer = setTimeout(update, EVERY_MS);
    if (page) {
      morphChildren(document.getElementById("live"), page.getElementById("live"));
      document.title = page.title;
      heardAt = new Date();
    }
    showState(problem);
  }

  document.addEventListener("visibilitychange", update);
  timer = setTimeout(update, EVERY_MS);
  return { update, request, parse, signedOut };
})();
