// Signing in, and the buttons. Each action carries the key that only this origin can read.
"use strict";

async function post(path, body) {
  const answer = await fetch(path, {
    method: "POST",
    headers: { "Content-Type": "application/json", "X-Nodemend-Key": localStorage.getItem("key") ?? "" },
    body: JSON.stringify(body),
  });
  const data = await answer.json();
  if (!answer.ok) throw new Error(data.error);
  return data;
}

function tell(id, message) {
  Object.assign(document.getElementById(id), { textContent: message, hidden: !message });
}

async function signIn() {
  const secret = location.hash.slice(1);
  if (location.pathname !== "/sign-in" || !secret) return;
  history.replaceState(null, "", location.pathname);
  try {
    localStorage.setItem("key", (await post("/v1/browsers", { secret })).key ?? "");
    location.replace("/");
  } catch (error) {
    tell("refusal", error.message);
  }
}

// Resolves to the answer's fields, or to null if the user goes back.
function ask({ ask: question, detail, reason }, verb) {
  const dialog = document.getElementById("ask");
  const input = dialog.querySelector("input");
  const wanted = reason !== undefined;
  dialog.querySelector("h2").textContent = question;
  dialog.querySelector("p").textContent = detail;
  dialog.querySelector(".primary").textContent = verb;
  input.parentElement.hidden = !wanted;
  Object.assign(input, { required: wanted, value: "" });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue ? { reason: wanted ? input.value : undefined } : null);
  });
}

document.addEventListener("click", async ({ target }) => {
  tell("toast", "");
  const button = target.closest("[data-post]");
  if (!button) return;
  // A copy, because a refresh may turn the button into another while the question is open.
  const action = { ...button.dataset };
  const answer = action.ask ? await ask(action, button.textContent) : {};
  if (!answer) return;
  try {
    await post(action.post, { nodes: action.nodes, fault: action.fault, ...answer });
  } catch (error) {
    tell("toast", error.message);
  }
  refresh();
});

addEventListener("hashchange", signIn);
signIn();
