import os
import signal
import socket
from functools import partial
from itertools import count, islice

import pytest

from askworld.core.errors import ConfigError, DataError
from askworld.jobs.cluster import mapping


def test_results_come_in_order_and_items_are_drawn_as_needed(ray_address):
    numbers = count()
    with mapping(ray_address) as mapped:
        assert list(islice(mapped(partial(pow, 2), numbers), 20)) == [2**number for number in range(20)]
    assert next(numbers) <= 25


def test_a_killed_worker_loses_and_doubles_nothing(ray_address, tmp_path):
    def die_once(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    with mapping(ray_address) as mapped:
        assert list(mapped(die_once, range(10))) == list(range(10))
    assert (tmp_path / "died").exists()


def test_an_error_on_a_worker_keeps_its_one_line(ray_address):
    def refuse(_):
        raise DataError("line 3 is wrong")

    with pytest.raises(DataError, match=r"^line 3 is wrong$"), mapping(ray_address) as mapped:
        list(mapped(refuse, [1]))


def test_a_wrong_address_is_refused_at_once():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in f"127.0.0.1:{closed.getsockname()[1]}", "local":
            with pytest.raises(ConfigError, match="cannot join a Ray cluster"), mapping(address):
                pass


def test_a_cluster_that_ray_would_look_for_elsewhere_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("ray.util.get_node_ip_address", lambda: "127.0.0.2")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(ConfigError, match="listens on loopback alone"), mapping(address):
            pass
