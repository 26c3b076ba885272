"""Trying the way to a broker, to name what is wrong with it. kafka-python would time out, and not say why."""

import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

from streamcheck.config.kafka import Sasl, Tls
from streamcheck.stream.errors import KafkaProblem, KafkaRefusal, plain
from streamcheck.values.errors import UsageError

CONNECT_SECONDS = 5


def ssl_context_for(tls: Tls) -> ssl.SSLContext:
    context = f"ca_file {tls.ca_file}"
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
        if tls.cert_file:
            context = f"cert_file {tls.cert_file} and its key"
            # With no password at all, OpenSSL would prompt on the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, tls.key_password or "")
    except OSError as error:
        raise UsageError(f"cannot load kafka.tls.{context}: {error.strerror}") from error
    if not tls.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def knock(brokers: tuple[str, ...], context: ssl.SSLContext | None, sasl: Sasl | None) -> None:
    """Returns if any broker lets us connect, shake hands and log in."""
    causes = []
    for broker in brokers:
        bracketed, _, port = broker.rpartition(":")
        host = bracketed.strip("[]")
        try:
            with socket.create_connection((host, int(port)), CONNECT_SECONDS) as connection:
                if context:
                    context.wrap_socket(connection, server_hostname=host).close()
            if sasl:
                with ThreadPoolExecutor(1) as thread:  # the caller's thread may have an event loop already
                    thread.submit(_log_in, host, int(port), context, sasl).result()
            return
        except ssl.SSLCertVerificationError as error:
            raise KafkaRefusal(
                f"the certificate of Kafka at {broker} is not trusted: {error.verify_message}; "
                "check kafka.tls.ca_file and the broker's name"
            ) from error
        except ssl.SSLError as error:
            causes.append(f"{broker}: no TLS handshake ({error.reason}); is this its TLS port?")
        except OSError as error:
            causes.append(f"{broker}: {error.strerror or str(error) or 'no answer'}")
    raise KafkaProblem(f"cannot reach Kafka at {'; '.join(causes)}")


def _log_in(host: str, port: int, context: ssl.SSLContext | None, sasl: Sasl) -> None:
    """With aiokafka, since kafka-python loses the broker's answer when the broker hangs up right after it."""
    import asyncio

    from aiokafka.conn import create_conn
    from aiokafka.errors import KafkaError

    async def attempt() -> None:
        connection = await create_conn(
            host,
            port,
            client_id="streamcheck",
            request_timeout_ms=CONNECT_SECONDS * 1000,
            ssl_context=context,
            security_protocol="SASL_SSL" if context else "SASL_PLAINTEXT",
            sasl_mechanism=sasl.mechanism,
            sasl_plain_username=sasl.username,
            sasl_plain_password=sasl.password,
        )
        connection.close()

    try:
        asyncio.run(attempt())
    except KafkaError as error:
        problem = plain(error, f"log in to Kafka at {host}:{port}")
        if isinstance(problem, KafkaRefusal):
            raise problem from error
        raise ConnectionError(f"it hung up before the login was done; does it want kafka.tls? ({error})") from error
