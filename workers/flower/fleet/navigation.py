"""The tabs that our pages and Flower's own share."""

from pathlib import Path

from tornado.template import Loader, Template

# Route name -> label.
TABS = {"main": "Overview", "apps": "Apps", "rollouts": "Rollouts"}
FLOWER_TABS = {"tasks": "Tasks", "workers": "Workers", "broker": "Broker"}

_FLOWERS_LIST = '<ul class="app-nav navbar-nav">'


class FlowerTemplates(Loader):
    """Flower's own templates, with our tabs first in its navigation bar."""

    def _create_template(self, name: str) -> Template:
        if name != "navbar.html":
            return super()._create_template(name)
        tabs = "".join(
            f'<li class="nav-item"><a class="nav-link" href="{{{{ reverse_url({route!r}) }}}}">{label}</a></li>'
            for route, label in TABS.items()
        )
        text = Path(self.root, name).read_text(encoding="utf-8")
        return Template(text.replace(_FLOWERS_LIST, _FLOWERS_LIST + tabs), name=name, loader=self)
