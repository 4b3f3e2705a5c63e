"""Real workers, with credentials from Secrets in the control cluster."""

from tests.support.manifests import config_map
from tests.support.repository_secrets import repository_secret
from tests.support.repository_servers import GitServer, authorization
from tests.support.waiting import wait_until


def test_a_private_app_syncs_and_heals_across_a_rotation_that_the_server_refuses(stack, repo, serving):
    repo.commit({"app/a.yaml": config_map("a")})
    server = serving(GitServer())
    url = server.publish(repo, ("me", "first-hunter2"))

    def store(password):
        secret = repository_secret(url, username="me", password=password)
        secret["metadata"] |= {"name": "private-repository", "namespace": stack.namespace}
        stack.cluster.apply(secret, manager="test")

    store("first-hunter2")
    app = stack.add_app(repo, automated={"selfHeal": True}, source={"repoURL": url})
    app.wait("Synced")

    store("second-hunter2")
    app.edit("ConfigMap", "a", {"data": {"value": "by hand"}})
    app.refresh()

    wait_until(lambda: app.value("a") == "one", what="the heal")
    wait_until(lambda: "Authentication failed" in str(app.conditions()), what="the refusal to be reported")
    shown = str(app.read()) + stack.logs() + stack.redis_contents()
    assert "hunter2" not in shown
    assert authorization(("me", "first-hunter2")) not in shown
