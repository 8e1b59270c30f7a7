"""What a webhook is sent, and how often."""

import json

import pytest

from esker.sources.fetch import http

FAILS = {"step": {"shell": ["sh", "-c", "exit 3"]}}


@pytest.mark.parametrize(("statuses", "told"), [([503, 429, 200], True), ([404], False), ([500] * 5, False)])
def test_on_failure_is_tried_as_a_source_is(esker, web, monkeypatch, statuses, told):
    monkeypatch.setattr(http, "BACKOFF", (0,) * len(http.BACKOFF))
    web.reply = lambda request: (statuses[len(web.requests) - 1], {}, b"")
    esker.write("esker.yaml", f"on_failure: {{webhook: '{web.url}'}}")
    esker.pipeline("P", tasks=FAILS)
    assert ("was not told" in esker("run", "P", code=1).err) != told
    assert len(web.requests) == len(statuses)


def test_on_failure_posts_its_body(esker, web):
    esker.env["ROUTE"] = "meant-to-be-sent"
    body = {"route": "{{ env.ROUTE }}", "cards": [{"text": '"{{ text }}"', "wrap": True}]}
    esker.write("esker.yaml", json.dumps({"on_failure": {"webhook": web.url, "body": body}}))
    esker.pipeline("P", tasks=FAILS)
    esker("run", "P", code=1)
    sent = json.loads(web.requests[0].body)
    assert sent["cards"][0].pop("text").startswith('"P run 1 ')
    assert sent == {"route": "meant-to-be-sent", "cards": [{"wrap": True}]}


def test_a_task_posts_its_body(esker, web):
    hook = {"webhook": web.url, "params": {"to": "ops"}, "body": {"content": "{{ pipeline }} for {{ params.to }}"}}
    esker.pipeline("P", tasks={"hook": hook})
    esker("run", "P")
    assert json.loads(web.requests[0].body) == {"content": "P for ops"}


def test_a_mistake_in_a_body_is_found_before_anything_fails(esker, web):
    esker.write("esker.yaml", f"on_failure: {{webhook: '{web.url}', body: {{a: '{{{{ txet }}}}'}}}}")
    assert "'txet' is not defined" in esker("list", code=1).err
