"""The test server under a private authority."""

import ssl
from contextlib import closing

import trustme

from tests.support.server import Server


def private_server(project):
    """A server that demands a client certificate. The client's files go into the project's certs/."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    client = authority.issue_cert("client.example.test")
    project.write("certs/ca.pem", authority.cert_pem.bytes())
    project.write("certs/client.pem", client.cert_chain_pems[0].bytes())
    project.write("certs/client.key", client.private_key_pem.bytes())
    return closing(Server(tls=context))
