"""Workers and training commands for the tests that share one import of torch, which is most of a short run's time.

`serve SOCKET` imports torch and forks for each client. `ask SOCKET JOB` takes the worker's place under the
supervisor, and `ask SOCKET SCRIPT.py …` takes Python's. The fork is killed when the client is.
"""

import json
import os
import runpy
import select
import signal
import socket
import sys


def ask(address, *arguments):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"!"], [sys.stdout.fileno()])
        connection.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        status = connection.recv(1)[0]
    sys.exit(status)


def serve(address):
    import torch._dynamo  # an optimizer imports it

    import dsguard.smoke.worker.detector
    import dsguard.smoke.worker.training  # noqa: F401

    listener = socket.create_server(address, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        connection = listener.accept()[0]
        (log,) = socket.recv_fds(connection, 1, 1)[1]
        arguments, folder, environment = json.loads(connection.makefile().readline())
        if (child := os.fork()) == 0:
            os.setsid()
            os.chdir(folder)
            os.environ.update(environment)
            os.dup2(log, 1)
            os.dup2(log, 2)
            return run(arguments, torch)
        os.close(log)
        wait(child, connection)


def run(arguments, torch):
    from dsguard.smoke.worker import launcher

    launcher._session()._load_torch(lambda module: None, torch)
    if not arguments[0].endswith(".py"):
        launcher.launch(*arguments)
    sys.argv[:] = arguments
    runpy.run_path(arguments[0], run_name="__main__")


def wait(child, connection):
    with connection:
        while not (ended := os.waitpid(child, os.WNOHANG))[0]:
            if select.select([connection], [], [], 0.02)[0]:
                os.killpg(child, signal.SIGKILL)
                os.waitpid(child, 0)
                return
        connection.send(bytes([os.waitstatus_to_exitcode(ended[1]) % 256]), socket.MSG_NOSIGNAL)


if __name__ == "__main__":
    {"ask": ask, "serve": serve}[sys.argv[1]](*sys.argv[2:])
