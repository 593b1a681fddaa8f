import tracemalloc


def peak_bytes(work, first, second):
    """The most memory that `work` holds, given two like inputs that share nothing.

    tracemalloc counts the whole process. Now and then a new path makes Python rebuild its table of interned strings,
    which is 15 MB once torch is imported. That cannot strike twice running, so the smaller peak is the work's own.
    """
    peaks = []
    for given in (first, second):
        tracemalloc.start()
        try:
            work(given)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)
