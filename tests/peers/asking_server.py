"""A server on the official Python SDK whose tool asks a question. With `--http` it listens, and with
`--tls FILE` it does so under a new certificate for itself, which it writes to FILE.
`/away?to=URL` redirects."""

import datetime
import ipaddress
import socket
import sys
from pathlib import Path
from typing import Annotated, Literal

import uvicorn
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import RedirectResponse

server = MCPServer("kitchen")


class Order(BaseModel):
    size: Literal["small", "large"]
    count: int = Field(ge=1, le=9)
    note: str = "none"


def details(dish: str) -> Elicit[Order]:
    return Elicit(f"How much {dish}?", Order)


@server.tool()
def order(dish: str, answer: Annotated[Order, Resolve(details)]) -> str:
    return f"{answer.count} {answer.size} {dish}, note: {answer.note}"


@server.custom_route("/away", methods=["POST"])
async def away(request: Request) -> RedirectResponse:
    return RedirectResponse(request.query_params["to"])


def certify(path: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "kitchen")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)


if "--http" in sys.argv:
    tls = sys.argv[sys.argv.index("--tls") + 1] if "--tls" in sys.argv else None
    if tls:
        certify(Path(tls))
    listener = socket.create_server(("127.0.0.1", 0))
    scheme, port = "https" if tls else "http", listener.getsockname()[1]
    print(f"Listening on {scheme}://127.0.0.1:{port}/mcp", file=sys.stderr, flush=True)
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning", ssl_certfile=tls)
    uvicorn.Server(config).run([listener])
else:
    server.run()
