"""Prometheus and Alertmanager on loopback, with the files in docker/, and a receiver for them."""

import json
import queue
import shutil
import subprocess
import threading
import urllib.parse
import urllib.request
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import yaml

from tests.conftest import ROOT
from tests.kafka.helpers import eventually, free_port

FILES = ROOT / "docker/prometheus"


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.sent.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Stack(ExitStack):
    """Only addresses and intervals differ from the files."""

    def __init__(self, folder, target):
        super().__init__()
        self._folder, self._target = folder, target
        self.prometheus, self.alertmanager = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.sent = queue.Queue()

    def start(self):
        receiver = self.enter_context(HTTPServer(("127.0.0.1", 0), _Receiver))
        receiver.sent = self.sent
        threading.Thread(target=receiver.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(receiver.shutdown)

        routing = yaml.safe_load((FILES / "alertmanager.yml").read_text())
        routing["route"] |= {"group_wait": "1s", "group_interval": "1s"}
        for entry in routing["receivers"]:
            entry["webhook_configs"] = [{"url": f"http://127.0.0.1:{receiver.server_port}/"}]
        own = "--cluster.listen-address=", "--storage.path=alerts"
        self._launch("prometheus-alertmanager", routing, self.alertmanager, *own)

        scraping = yaml.safe_load((FILES / "prometheus.yml").read_text())
        scraping["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        scraping["alerting"]["alertmanagers"][0]["static_configs"] = [
            {"targets": [self.alertmanager]}
        ]
        del scraping["scrape_configs"][0]["dns_sd_configs"]
        scraping["scrape_configs"][0]["static_configs"] = [{"targets": [self._target]}]
        shutil.copy(FILES / "rules.yml", self._folder)
        self._launch("prometheus", scraping, self.prometheus, "--storage.tsdb.path=samples")
        eventually(lambda: self.query("up == 1"))

    def ask(self, path, **parameters):
        url = f"http://{self.prometheus}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.urlopen(url, timeout=10) as answer:
            return json.load(answer)["data"]

    def query(self, expression):
        with suppress(OSError):
            return self.ask("query", query=expression)["result"]
        return []

    def _launch(self, program, config, address, *options):
        path = self._folder / f"{program}.yml"
        path.write_text(yaml.safe_dump(config))
        command = [program, f"--config.file={path}", f"--web.listen-address={address}", *options]
        process = self.enter_context(subprocess.Popen(command, cwd=self._folder))
        self.callback(process.kill)
