import asyncio
from contextlib import suppress

import pytest
from kombu import Connection
from redis.exceptions import ConnectionError

from routing.process.cache.remote import RemoteCache
from slarconsole.celery import redis_broker
from tests.support.certificates import self_signed
from tests.support.processes import free_port, redis_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    cert, _ = self_signed(folder)
    options = f"--tls-port {port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no"
    with redis_server(folder, options=options.split()):
        yield {"port": port, "cert": cert}


def broker_connects(url):
    options = redis_broker(url)
    with suppress(ConnectionError), Connection(options["broker_url"], ssl=options["broker_use_ssl"]) as broker:
        return broker.channel().client.ping()
    return False


def cache_connects(url):
    async def ping():
        cache = RemoteCache(url)
        try:
            return await cache._send([]) == [True]
        except ConnectionError:
            return False
        finally:
            await cache.close()

    return asyncio.run(ping())


@pytest.mark.parametrize("connects", [broker_connects, cache_connects])
@pytest.mark.parametrize(
    ("url", "trusted"),
    [
        ("rediss://127.0.0.1:{port}/0", False),
        ("rediss://127.0.0.1:{port}/0?ssl_ca_certs={cert}", True),
        ("rediss://localhost:{port}/0?ssl_ca_certs={cert}", False),
        ("rediss://127.0.0.1:{port}/0?ssl_cert_reqs=none", True),
    ],
    ids=["unknown signer", "named signer", "another host's certificate", "checks switched off"],
)
def test_the_certificate_is_checked(server, connects, url, trusted):
    assert connects(url.format(**server)) == trusted
