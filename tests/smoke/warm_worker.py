"""Workers for the tests that share one import of torch, which is most of a short run's time.

`serve SOCKET` imports what a worker needs and forks one for each client. `ask SOCKET JOB` takes the worker's
place under the supervisor, and the fork is killed when it is.
"""

import json
import os
import signal
import socket
import sys


def ask(address, job):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"!"], [sys.stdout.fileno()])
        connection.sendall(json.dumps([job, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        connection.recv(1)


def serve(address):
    from dsguard.smoke.probe.status import FOLDER_VARIABLE
    from dsguard.smoke.worker import launcher

    reporter = launcher._session().reporter
    import dsguard.smoke.worker.detector
    import dsguard.smoke.worker.training  # noqa: F401

    listener = socket.create_server(address, family=socket.AF_UNIX)
    print("ready", flush=True)
    while True:
        connection = listener.accept()[0]
        (log,) = socket.recv_fds(connection, 1, 1)[1]
        job, folder, environment = json.loads(connection.makefile().readline())
        reporter.folder = environment[FOLDER_VARIABLE]
        if (worker := os.fork()) == 0:
            os.setsid()
            os.chdir(folder)
            os.environ.update(environment)
            os.dup2(log, 1)
            os.dup2(log, 2)
            launcher.launch(job)
        os.close(log)
        connection.recv(1)
        os.killpg(worker, signal.SIGKILL)
        os.waitpid(worker, 0)
        connection.close()


if __name__ == "__main__":
    {"ask": ask, "serve": serve}[sys.argv[1]](*sys.argv[2:])
