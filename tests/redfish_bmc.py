"""A BMC played by the Redfish emulator of sushy-tools, behind a self-signed certificate.

The emulator has power, Thermal and basic authentication. Sessions, slow answers and further resources, such as an event
log, come from a double in front of it, which reads its orders from a file at each request.
"""

import base64
import json
import secrets
import subprocess
import sys
import time
from pathlib import Path

SYSTEM = "/redfish/v1/Systems/27946b59-9e44-4fa7-8e91-f3527a1ef094"
SESSIONS = "/redfish/v1/SessionService/Sessions"


class RedfishBmc:
    """Use it with `with`. `chassis` and `prefix` are as for the simulator of IPMI."""

    user, password = "admin", "a-secret-longer-than-ipmi-allows"

    def __init__(self, directory, *, address="127.0.0.1", port=0, chassis=None, prefix=()):
        self.directory, self.address, self.port = Path(directory), address, port
        self.chassis, self.prefix = chassis, list(prefix)
        self.certificate = self.directory / "certificate.pem"
        self.directory.mkdir(parents=True, exist_ok=True)
        make = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bmc -keyout key.pem -addext subjectAltName=IP:{address}"  # noqa: E501
        self._openssl(*make.split(), "-out", self.certificate)
        self.fingerprint = self._openssl("x509", "-in", self.certificate, "-noout", "-fingerprint", "-sha256").strip()

    def __enter__(self):
        (self.directory / "password").write_text(self.password + "\n")
        (self.directory / "sessions").mkdir()
        if self.chassis:
            (self.directory / "chassis").write_text(self.chassis)
        self.order()
        command = [*self.prefix, sys.executable, __file__, self.address, str(self.port)]
        with (self.directory / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.PIPE, stderr=log)
        self.port = int(self.process.stdout.readline())
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def order(self, *, sessions=True, slow=None, busy=False, resources=None):
        """`slow` has seconds by part of a path. `resources` has properties by path, to add to the emulator's."""
        orders = {"sessions": sessions, "slow": slow or {}, "busy": busy, "resources": resources or {}}
        (self.directory / "orders").write_text(json.dumps(orders))

    def login(self):
        url = f"https://{self.address}:{self.port}"
        return {"address": url, "user": self.user, "password": self.password, "fingerprint": self.fingerprint}

    def settings(self):
        """For the `ipmi` check."""
        login = {key: value for key, value in self.login().items() if key != "password"}
        return login | {"password_file": str(self.directory / "password")}

    def open_sessions(self):
        return len(list((self.directory / "sessions").iterdir()))

    def requests(self):
        return (self.directory / "requests").read_text().splitlines() if (self.directory / "requests").exists() else []

    def _openssl(self, *words):
        return subprocess.run(
            ["openssl", *words], cwd=self.directory, capture_output=True, text=True, check=True
        ).stdout


def _front_double(emulator):
    from werkzeug import Request, Response
    from werkzeug.test import run_wsgi_app

    def basic(user, password):
        return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()

    @Request.application
    def application(request):
        orders, path = json.loads(Path("orders").read_text()), request.full_path.rstrip("?/")
        with open("requests", "a+") as seen:
            seen.seek(0)
            again = seen.read().splitlines()[-1:] == [f"{request.method} {path}"]
            seen.write(f"{request.method} {path}\n")
        if orders["busy"] and request.method == "GET" and not again:
            return Response(status=503)
        time.sleep(sum(seconds for part, seconds in orders["slow"].items() if part in path))
        if orders["sessions"]:
            orders["resources"]["/redfish/v1"] = {"Links": {"Sessions": {"@odata.id": SESSIONS}}}
            session = Path("sessions", request.headers.get("X-Auth-Token", "none"))
            if (request.method, path) == ("POST", SESSIONS):
                if (request.json["UserName"], request.json["Password"]) != (RedfishBmc.user, RedfishBmc.password):
                    return Response(status=401)
                Path("sessions", token := secrets.token_hex()).touch()
                return Response(status=201, headers={"X-Auth-Token": token, "Location": f"{request.base_url}/{token}"})
            if (request.method, path) == ("DELETE", f"{SESSIONS}/{session.name}"):
                session.unlink()
                return Response(status=204)
            request.environ["HTTP_AUTHORIZATION"] = basic(RedfishBmc.user, RedfishBmc.password * session.exists())
        response = Response(*run_wsgi_app(emulator, request.environ, buffered=True))
        if path in orders["resources"] and response.status_code != 401:
            own = response.json if response.status_code == 200 else {}
            return Response(json.dumps(own | orders["resources"][path]), mimetype="application/json")
        return response

    return application


def _serve(address, port):
    import bcrypt
    from sushy_tools.emulator import main
    from sushy_tools.emulator.resources.systems import fakedriver
    from werkzeug.serving import make_server

    def chassis(*words):
        return subprocess.run(["sh", "chassis", *words], capture_output=True, text=True, check=True).stdout.strip()

    Path("users").write_text(
        f"{RedfishBmc.user}:{bcrypt.hashpw(RedfishBmc.password.encode(), bcrypt.gensalt(4)).decode()}"
    )
    system = {"uuid": SYSTEM.rpartition("/")[2], "name": "node", "power_state": "On", "nics": []}
    settings = {"FAKE_DRIVER": True, "FAKE_SYSTEMS": [system], "AUTH_FILE": "users", "STATE_DIR": "state"}
    main.app.configure(extra_config={f"SUSHY_EMULATOR_{key}": value for key, value in settings.items()})
    driver = fakedriver.FakeDriver
    fakedriver.random.randint = lambda *_: 2  # The seconds that a change of power takes.
    if Path("chassis").exists():
        driver.get_power_state = lambda *_: "On" if chassis("get", "power") == "power:1" else "Off"
        driver.set_power_state = lambda _, __, state: chassis("set", "power", str(int(state == "On")))
    tls = ("certificate.pem", "key.pem")
    server = make_server(address, port, _front_double(main.app), threaded=True, ssl_context=tls)
    print(server.port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    del sys.path[0]
    _serve(sys.argv[1], int(sys.argv[2]))
