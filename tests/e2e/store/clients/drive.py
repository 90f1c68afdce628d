"""Makes the calls that clients.rs asks for, one on each line, with the installed wheel."""

import json
import sys

from wasmill_client import Client, WasmillError


class Calls:
    def connect(self, url, token, retry_for):
        self.grid = Client(url, token, retry_for=retry_for)
        return f"{self.grid!r} {vars(self.grid)}"

    def copy(self, direction, source, target, overwrite):
        told = []
        done = getattr(self.grid, direction)(source, target, overwrite=overwrite, progress=lambda *it: told.append(it))
        return {**done, "told": told}

    def write(self, path, lines):
        return self.grid.write(path, (line.encode() for line in lines))["size"]

    def read(self, path):
        with self.grid.open(path) as file:
            return file.read().decode()

    def entries(self, path):
        return [entry["path"] for entry in self.grid.entries(path, recursive=True)]

    def user(self, name):
        return self.grid.api.user(name)["name"]

    def submit(self, job, key, bundle):
        settings = {name.replace("-", "_"): value for name, value in job.items()}
        return self.grid.submit(**settings, idempotency_key=key, bundle=bundle).id

    def wait(self, job):
        told = []
        return {"state": self.grid.job(job).wait(told.append)["state"], "told": len(told)}

    def kill(self, job):
        return self.grid.job(job).kill()["state"]

    def logs(self, job):
        return [log["text"] for log in self.grid.job(job).logs()]

    def jobs(self, name, value):
        return [job["id"] for job in self.grid.jobs(label={name: value})]

    def results(self, source, form):
        results = self.grid.results(source) if isinstance(source, str) else self.grid.job(source).results()
        return results.open().read().decode() if form == "bytes" else list(getattr(results, form)())


calls = Calls()
for line in sys.stdin:
    name, *arguments = json.loads(line)
    try:
        answer = {"ok": getattr(calls, name)(*arguments)}
    except (WasmillError, OSError) as error:
        kind = type(error).__name__ if isinstance(error, WasmillError) else "LocalError"
        answer = {"error": kind, "said": f"{error} {error!r}", "failure": getattr(error, "failure", None)}
    print(json.dumps(answer), flush=True)
