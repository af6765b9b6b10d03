#!/usr/bin/env python3
"""The scheduler's process, which answers the requests of run.sh. Only utils/recipe.sh starts it.

A request and a reply are each a token count followed by that many tokens, all terminated by NUL. A request's first
token is its name. An empty reply makes the shell function return false.
"""

import os
import signal
import sys
from collections.abc import Callable, Sequence
from typing import BinaryIO

from snrplda.recipe.execution.scheduler import Scheduler
from snrplda.runtime import log_output, machine
from snrplda.runtime.exit_status import run_and_report_errors

SHELL_STDOUT = 3  # the descriptor on which utils/recipe.sh passes its own standard output


def encode_boolean(value: bool) -> list[str]:
    return ["yes"] if value else []


def handle_stage(scheduler: Scheduler, stage_index: str, title: str) -> list[str]:
    return encode_boolean(scheduler.enter_stage(int(stage_index), title))


def handle_job(scheduler: Scheduler, step_name: str) -> list[str]:
    return encode_boolean(scheduler.take_job(step_name))


def handle_step(scheduler: Scheduler, program: str, *arguments: str) -> list[str]:
    scheduler.run_step(program, arguments)
    return encode_boolean(True)


REQUEST_HANDLERS: dict[str, Callable[..., list[str]]] = {
    "stage": handle_stage,
    "job": handle_job,
    "field": Scheduler.get_field,
    "step": handle_step,
    "finish": Scheduler.finish_run,
}


def read_token(requests: BinaryIO) -> str:
    token = bytearray()
    while (byte := requests.read(1)) not in (b"\0", b""):
        token += byte
    return os.fsdecode(bytes(token))


def read_request(requests: BinaryIO) -> list[str]:
    """Return the next request's tokens; none once the shell has closed the pipe."""
    token_count = int(read_token(requests) or 0)
    return [read_token(requests) for _ in range(token_count)]


def write_reply(replies: BinaryIO, tokens: Sequence[str]) -> None:
    replies.write(os.fsencode("".join(f"{token}\0" for token in (len(tokens), *tokens))))
    replies.flush()


def serve_requests(shell_pid: str, script: str, last_stage: str, *argv: str) -> None:
    machine.signal_on_parent_exit(int(shell_pid), signal.SIGTERM)
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        # Jobs inherit the standard streams, which therefore must not be the pipes.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(SHELL_STDOUT, 1)
        scheduler = Scheduler(script, int(last_stage), argv)
        while request := read_request(requests):
            name, *arguments = request
            write_reply(replies, REQUEST_HANDLERS[name](scheduler, *arguments))


if __name__ == "__main__":
    log_output.log_to_stderr("run.sh")
    sys.exit(run_and_report_errors(lambda: serve_requests(*sys.argv[1:])))
