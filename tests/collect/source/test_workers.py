import pytest

from tests.collect.source.marked import expect, snippets

SENT = snippets("""
    DataLoader(data, num_workers=2, collate_fn=lambda batch: batch)  # error

    import torch.utils.data as D
    def make():
        def seed(worker):  # error
            pass
        return D.DataLoader(data, num_workers=4, worker_init_fn=seed)

    from torchvision import datasets, transforms as T
    flip = T.Compose([T.ToTensor(), T.Lambda(lambda x: -x)])  # error
    DataLoader(datasets.MNIST(".", transform=flip), num_workers=2)

    class Data:
        def __init__(self):
            self.scale = lambda x: x / 255  # error
    DataLoader(Data(), num_workers=2)

    def make():
        class Data:  # error
            pass
        return DataLoader(Data(), num_workers=2)

    if __name__ == "__main__":
        def pad(batch):  # error
            pass
        DataLoader(data, num_workers=2, collate_fn=pad)

    import torch.multiprocessing as mp
    def main():
        mp.Process(target=lambda: 1).start()  # error

    DataLoader(data, num_workers=args.workers, collate_fn=lambda batch: batch)  # warning

    from data import Pictures
    DataLoader(Pictures(transform=lambda x: -x), num_workers=2)  # warning

    from functools import partial
    def pad(batch, length):
        pass
    def make():
        DataLoader(data, num_workers=2, collate_fn=partial(pad, length=3))
        DataLoader(data, collate_fn=lambda batch: batch)
        DataLoader(data, num_workers=0, collate_fn=lambda batch: batch)
        DataLoader(data, num_workers=0 if sys.platform == "darwin" else 4, collate_fn=lambda b: b)
        DataLoader(data, num_workers=2, collate_fn=lambda b: b, multiprocessing_context="fork")
        DataLoader(sorted(data, key=lambda row: row[0]), num_workers=2)

    import multiprocessing
    multiprocessing.set_start_method("fork")
    DataLoader(data, num_workers=2, collate_fn=lambda batch: batch)

    class Data:
        def __init__(self):
            self.scale = lambda x: x / 255
        def __getstate__(self):
            return {}
    DataLoader(Data(), num_workers=2)

    class Data:
        def __init__(self, how):
            self.how = how
        def pad(self, batch):
            pass
    data = Data(len)
    DataLoader(data, num_workers=2, collate_fn=data.pad)

    def make():
        def pad(batch):
            pass
        DataLoader(data, num_workers=2, collate_fn=lambda b: b, **options)  # warning
""")

STARTED = snippets("""
    loader = DataLoader(data, num_workers=2)
    for step, batch in enumerate(loader):  # error
        pass

    def main():
        for batch in DataLoader(data, num_workers=2):
            pass
    main()  # error

    for epoch in range(2):
        list(DataLoader(data, num_workers=2))  # error

    batch = next(iter(DataLoader(data, num_workers=2)))  # error

    trainer.fit(model, DataLoader(data, num_workers=2))  # error

    import multiprocessing as mp
    with mp.Pool(2) as pool:  # error
        pool.map(abs, [1])

    for batch in DataLoader(data, num_workers=count):  # warning
        pass

    loader = DataLoader(data, num_workers=2)
    print(len(loader))
    def train():
        for batch in loader:
            pass
    if __name__ == "__main__":
        train()

    for batch in DataLoader(data):
        pass

    def main():
        if __name__ == "__main__":
            list(DataLoader(data, num_workers=2))
    main()

    if __name__ != "__main__":
        sys.exit()
    for batch in DataLoader(data, num_workers=2):
        pass

    import multiprocessing as mp
    if mp.current_process().name == "MainProcess":
        for batch in DataLoader(data, num_workers=2):
            pass
""")


@pytest.mark.parametrize("source", SENT)
def test_what_is_sent(tmp_path, source):
    expect(tmp_path, source, "worker-unpicklable")


@pytest.mark.parametrize("source", STARTED)
def test_where_they_start(tmp_path, source):
    expect(tmp_path, source, "main-guard-missing")


@pytest.mark.parametrize("source", [*SENT, *STARTED])
def test_linux_forks(tmp_path, source):
    expect(tmp_path, source.replace("# error", "").replace("# warning", ""), device="a100")


@pytest.mark.parametrize("setting", [{"system": "Windows"}, {"python": "3.14"}])
def test_others_that_do_not_fork(tmp_path, setting):
    expect(tmp_path, SENT[0], "worker-unpicklable", device="cpu", **setting)


def test_spawn_spawns_everywhere(tmp_path):
    source = "import torch.multiprocessing as mp\nmp.spawn(work, nprocs=2)  # error"
    expect(tmp_path, source, "main-guard-missing", device="a100")


def test_a_package_s_main_is_not_imported_again(tmp_path):
    expect(tmp_path, STARTED[0].replace("# error", ""), name="__main__.py")
