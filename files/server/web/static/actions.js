// Signing in, and the buttons. Each action carries the key that only this origin can read.
"use strict";

async function post(path, body) {
  let answer, data;
  try {
    answer = await fetch(path, {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-Nodemend-Key": localStorage.getItem("key") ?? "" },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(8000),
    });
    data = await answer.json();
  } catch {
    throw new Error("The server does not answer. Try again when it is back.");
  }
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

// Says whether it was done. If not, the reason is shown in the element with that id.
async function act(button, { post: path, nodes, fault, keep }, reason, id) {
  tell(id, "");
  button.disabled = true;
  try {
    await post(path, { nodes, fault, reason, keep: keep === undefined ? undefined : true });
    return true;
  } catch (error) {
    tell(id, error.message);
    return false;
  } finally {
    button.disabled = false;
    refresh();
  }
}

// The question stays open, with what was typed, until the server has done it or the user goes back.
function ask(action, verb) {
  const dialog = document.getElementById("ask");
  const [input, confirm] = [dialog.querySelector("input"), dialog.querySelector(".primary")];
  const wanted = action.reason !== undefined;
  dialog.querySelector("h2").textContent = action.ask;
  dialog.querySelector("p").textContent = action.detail;
  confirm.textContent = verb;
  input.parentElement.hidden = !wanted;
  Object.assign(input, { required: wanted, value: "" });
  tell("setback", "");
  dialog.querySelector("form").onsubmit = async (event) => {
    if (event.submitter !== confirm) return;
    event.preventDefault();
    if (await act(confirm, action, wanted ? input.value : undefined, "setback")) dialog.close();
  };
  dialog.showModal();
}

document.addEventListener("click", ({ target, detail: clicks }) => {
  // The second click of two would land on whatever the first has made of the button.
  if (clicks > 1) return;
  tell("toast", "");
  const button = target.closest("[data-post]");
  if (!button) return;
  // A copy, because a refresh may turn the button into another while the question is open.
  const action = { ...button.dataset };
  if (action.ask) ask(action, button.textContent);
  else act(button, action, undefined, "toast");
});

addEventListener("hashchange", signIn);
signIn();
