"""An Application's source, with every option that Argo CD gives it."""

from typing import Any

from pydantic import Field

from reconciler.model.base import Model


class JsonnetVariable(Model):
    name: str
    value: str
    code: bool = False


class JsonnetOptions(Model):
    ext_vars: tuple[JsonnetVariable, ...] = ()
    tlas: tuple[JsonnetVariable, ...] = ()
    libs: tuple[str, ...] = ()


class DirectoryOptions(Model):
    recurse: bool = False
    include: str = ""
    exclude: str = ""
    disable_extension_filter: bool = False
    jsonnet: JsonnetOptions = JsonnetOptions()


class HelmParameter(Model):
    name: str = ""
    value: str = ""
    force_string: bool = False


class HelmFileParameter(Model):
    name: str = ""
    path: str = ""


class HelmOptions(Model):
    value_files: tuple[str, ...] = ()
    values: str = ""
    values_object: dict[str, Any] | None = None
    parameters: tuple[HelmParameter, ...] = ()
    file_parameters: tuple[HelmFileParameter, ...] = ()
    ignore_missing_value_files: bool = False
    release_name: str = ""
    namespace: str = ""
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()
    skip_crds: bool = False
    skip_tests: bool = False
    skip_schema_validation: bool = False
    pass_credentials: bool = False
    version: str = ""


class KustomizeReplicas(Model):
    name: str
    count: int | str


class KustomizePatch(Model):
    path: str = ""
    patch: str = ""
    target: dict[str, str] | None = None
    options: dict[str, bool] | None = None


class KustomizeOptions(Model):
    name_prefix: str = ""
    name_suffix: str = ""
    images: tuple[str, ...] = ()
    replicas: tuple[KustomizeReplicas, ...] = ()
    common_labels: dict[str, str] = Field(default_factory=dict)
    label_without_selector: bool = False
    label_include_templates: bool = False
    force_common_labels: bool = False
    common_annotations: dict[str, str] = Field(default_factory=dict)
    common_annotations_envsubst: bool = False
    force_common_annotations: bool = False
    namespace: str = ""
    patches: tuple[KustomizePatch, ...] = ()
    components: tuple[str, ...] = ()
    ignore_missing_components: bool = False
    version: str = ""
    kube_version: str = ""
    api_versions: tuple[str, ...] = ()


class Source(Model):
    repo_url: str = Field(alias="repoURL")
    path: str = ""
    chart: str = ""
    target_revision: str = ""
    tag_prefix: str = ""
    ref: str = ""
    name: str = ""
    directory: DirectoryOptions | None = None
    helm: HelmOptions | None = None
    kustomize: KustomizeOptions | None = None
    plugin: dict[str, Any] | None = None
