"""The marks that say which Application owns an object, in Argo CD's three tracking methods."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import orjson

from reconciler.model.objects import LAST_APPLIED, Manifest, ObjectKey, annotations_of, labels_of

TRACKING_ID = "argocd.argoproj.io/tracking-id"
INSTALLATION_ID = "argocd.argoproj.io/installation-id"

ARGOCD_MANAGERS = ("argocd-controller", "argocd-application-controller")


@dataclass(frozen=True, kw_only=True)
class Tracking:
    method: Literal["annotation", "label", "annotation+label"] = "annotation"
    label_key: str = "app.kubernetes.io/instance"
    installation_id: str = ""

    def stamped(self, manifest: Manifest, app: str, destination_namespace: str) -> Manifest:
        """The manifest with this app's marks. CRDs get none: pruning one would delete every object of its kind."""
        key = ObjectKey.of(manifest)
        if key.is_crd:
            return manifest
        metadata = dict(manifest["metadata"])
        if self.method != "label":
            marks = {TRACKING_ID: f"{app}:{key._replace(namespace=key.namespace or destination_namespace).id}"}
            if self.installation_id:
                marks[INSTALLATION_ID] = self.installation_id
            metadata["annotations"] = {**annotations_of(manifest), **marks}
        if self.method != "annotation":
            value = app if self.method == "label" else app[:63].rstrip("-_.")
            metadata["labels"] = {**labels_of(manifest), self.label_key: value}
        return {**manifest, "metadata": metadata}

    def owner(self, key: ObjectKey, live: Manifest) -> str | None:
        """The app that the object belongs to, by its mark or by the label that Argo CD once tracked it with."""
        return self.marked_owner(key, live) or self._inherited_owner(key, live)

    def marked_owner(self, key: ObjectKey, live: Manifest) -> str | None:
        """The app that the object's mark names. A mark copied from another object, as operators do, names nobody."""
        if self.method == "label":
            return labels_of(live).get(self.label_key) or None
        annotations = annotations_of(live)
        if self.installation_id and annotations.get(INSTALLATION_ID) != self.installation_id:
            return None
        parts = annotations.get(TRACKING_ID, "").split(":", 2)
        if len(parts) != 3 or parts[1] != f"{key.group}/{key.kind}":
            return None
        namespace, slash, name = parts[2].partition("/")
        if not slash or name != key.name or key.namespace not in ("", namespace):
            return None
        return parts[0] or None

    def _inherited_owner(self, key: ObjectKey, live: Manifest) -> str | None:
        """Argo CD 2 tracked by label unless told otherwise. Labels get copied, so only one that it wrote counts."""
        app, annotations = labels_of(live).get(self.label_key), annotations_of(live)
        if not app or key.is_crd or TRACKING_ID in annotations:
            return None
        if annotations.get(INSTALLATION_ID, self.installation_id) != self.installation_id:
            return None
        written = [
            (entry.get("fieldsV1") or {}).get("f:metadata") or {}
            for entry in live["metadata"].get("managedFields") or ()
            if entry.get("manager") in ARGOCD_MANAGERS
        ]
        if any(f"f:{LAST_APPLIED}" in fields.get("f:annotations", ()) for fields in written):
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                applied = orjson.loads(annotations[LAST_APPLIED])
                # If it did apply the annotation, someone has removed it since to disown the object.
                ours = labels_of(applied).get(self.label_key) == app and TRACKING_ID not in annotations_of(applied)
                return app if ours else None
        return app if any(f"f:{self.label_key}" in fields.get("f:labels", ()) for fields in written) else None
