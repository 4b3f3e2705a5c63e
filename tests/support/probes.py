"""Reading a role's /metrics, /healthz and /readyz."""

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from reconciler.sandbox.ports import free_port
from tests.support.waiting import wait_until


class Probes:
    def __init__(self):
        self.port = free_port()
        self.env = {"RECONCILER_METRICS_PORT": str(self.port)}

    def get(self, path):
        """(status, text); the status is 0 while nothing listens."""
        try:
            response = urllib3.request("GET", f"http://127.0.0.1:{self.port}{path}", timeout=60, retries=False)
        except urllib3.exceptions.HTTPError as error:
            return 0, str(error)
        return response.status, response.data.decode()

    def wait(self, path, status=200):
        def answered():
            answer = self.get(path)
            assert answer[0] == status, answer
            return answer[1]

        return wait_until(answered, 120, what=f"{path} to answer {status}")

    def total(self, name, **labels):
        """The sum of the matching series, or None where there is none."""
        samples = (s for family in text_string_to_metric_families(self.wait("/metrics")) for s in family.samples)
        values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None
