"""The fleet pages. The server renders every page, and the browser keeps it live by fetching it again.

To add a page: subclass `page.Page`, extend `layout.html`, and list it in `routes.ROUTES` and `navigation.TABS`.
"""
