"""What the Python login drivers share. The protocol is described in ../logins/README.md."""

import json
import sys
from collections.abc import Callable
from typing import TypedDict


class Attempt(TypedDict):
    settings: dict[str, str]
    topic: str
    value: str
    forbidden: str
    reauthentications: int
    token: str | None


def serve(attempt: Callable[[Attempt], dict[str, str]], failure: type[Exception]) -> None:
    for line in sys.stdin:
        try:
            answer = attempt(json.loads(line))
        except failure as error:
            answer = {"error": repr(error)}
        print(json.dumps(answer), flush=True)
