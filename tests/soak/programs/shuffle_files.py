"""Renames, deletes and rewrites files, and checks at every step that the directory is what its memory says.

After a rollback the two agree only if both are from one instant. It runs until the file named by its argument exists,
and then prints what the directory must hold.
"""

import json
import os
import random
import sys
import time
from pathlib import Path

NAMES = [f"{directory}/{name}" for directory in ("a", "b") for name in "cdefgh"]


def on_disk():
    return {name: Path(name).read_text() for name in NAMES if os.path.exists(name)}


def change(files, luck, step):
    name, other = luck.sample(NAMES, 2)
    text = f"{step:08}\n" * luck.choice((1, 1, 700))
    action = luck.choice(("rename", "delete", "replace", "overwrite", "append", "truncate", "swap directories"))
    if name not in files or action == "replace":
        Path("draft").write_text(text)
        os.rename("draft", name)
        files[name] = text
    elif action == "rename":
        os.rename(name, other)
        files[other] = files.pop(name)
    elif action == "delete":
        os.unlink(name)
        del files[name]
    elif action == "swap directories":
        for old, new in ("at", "ba", "tb"):
            os.rename(old, new)
        return {{"a": "b", "b": "a"}[name[0]] + name[1:]: text for name, text in files.items()}
    else:
        with open(name, {"overwrite": "r+", "append": "a", "truncate": "w"}[action]) as file:
            file.write(text)
        files[name] = {"overwrite": text + files[name][len(text) :], "append": files[name] + text}.get(action, text)
    return files


def main(gate):
    files, luck, step = on_disk(), random.Random(os.environ["NODEMEND_JOB_ID"]), 0
    with open("steps", "w", buffering=1) as log:
        while not os.path.exists(gate):
            files = change(files, luck, step)
            if on_disk() != files or os.stat("steps").st_size != log.tell():
                sys.exit(f"WRONG: the files are not those of step {step}")
            print(step, file=log)
            if step % 10 == 0:
                print("step", step, flush=True)
            step += 1
            time.sleep(0.03)
    print("done", step, json.dumps(files))


if __name__ == "__main__":
    main(sys.argv[1])
