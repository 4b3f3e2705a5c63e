"""The sandbox's own kubectl, always with an explicit kubeconfig."""

import json
import subprocess


class Kubectl:
    def __init__(self, control_plane):
        self.argv = [
            str(control_plane.tools / "kubectl"),
            f"--kubeconfig={control_plane.kubeconfig}",
            f"--cache-dir={control_plane.workdir / 'kubectl-cache'}",
        ]

    def __call__(self, *args, input=None, check=True):
        """Run it and return its standard output. With `check`, a failure is an AssertionError."""
        done = subprocess.run([*self.argv, *map(str, args)], input=input, capture_output=True, text=True, timeout=120)
        assert not check or done.returncode == 0, f"kubectl {' '.join(map(str, args))}: {done.stderr}"
        return done.stdout

    def json(self, *args):
        """The parsed output, or None where there is none, as under `--ignore-not-found`."""
        return json.loads(self(*args, "--output=json") or "null")

    def apply(self, manifest, *args):
        """Apply YAML text, an object or a list of objects. Client-side, unless `args` say otherwise."""
        if isinstance(manifest, list):
            manifest = {"apiVersion": "v1", "kind": "List", "items": manifest}
        text = manifest if isinstance(manifest, str) else json.dumps(manifest)
        return self("apply", "--filename=-", *args, input=text)
