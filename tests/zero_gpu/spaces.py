"""A stand-in for ZeroGPU's package: a decorated call runs in a forked worker, and all that crosses is pickled.

Each encoder pass is written to the file that PASSES_LOG names, with where it ran.
"""

import functools
import multiprocessing
import os
import pickle

_server = os.getpid()


def GPU(duration):
    from camo_space.runtime.networks import ImageEncoder

    encode = ImageEncoder.__call__

    def logged(self, pixels):
        with open(os.environ["PASSES_LOG"], "a") as log:  # noqa: PTH123
            print("server" if os.getpid() == _server else "worker", self.name, file=log)
        return encode(self, pixels)

    ImageEncoder.__call__ = logged

    def decorate(task):
        @functools.wraps(task)
        def forked(*arguments):
            context, sent = multiprocessing.get_context("fork"), pickle.dumps(arguments)
            receiver, sender = context.Pipe(duplex=False)
            worker = context.Process(target=lambda: sender.send(task(*pickle.loads(sent))), daemon=True)
            worker.start()
            sender.close()
            try:
                return receiver.recv()
            finally:
                worker.kill()
                worker.join()

        return forked

    return decorate


def gradio_auto_wrap(function):
    return function
