"""A file server that misbehaves on request, and archives for it to serve."""

import io
import re
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler

PAGE = b"\n<!DOCTYPE html><html><title>Quota exceeded</title></html>"


class Handler(BaseHTTPRequestHandler):
    """Serves `server.routes`. Each request takes one of `server.faults`, if any is left."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers))
        fault = self.server.faults.pop(0) if self.server.faults else None
        route = next((key for key in self.server.routes if key in self.path), None)
        body = PAGE if fault == "page" else self.server.routes.get(route)
        if isinstance(fault, int) or body is None:
            return self.answer(fault or 404, b"", {})
        if isinstance(body, str):
            return self.answer(302, b"", {"Location": body})
        headers = {"ETag": f'"{zlib.crc32(body)}"', "Accept-Ranges": "bytes"}
        if body.lstrip().startswith(b"<"):
            headers["Content-Type"] = "text/html; charset=utf-8"
        else:
            headers["Content-Type"] = "application/zip"
            headers["Content-Disposition"] = 'attachment; filename="data"'
        wanted = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        unchanged = self.headers.get("If-Range", headers["ETag"]) == headers["ETag"]
        if wanted and unchanged and fault not in ("no ranges", "page"):
            start = int(wanted[1])
            if start >= len(body):
                return self.answer(416, b"", {"Content-Range": f"bytes */{len(body)}"})
            headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            return self.answer(206, body[start:], headers, fault == "cut")
        return self.answer(200, body, headers, fault == "cut")

    do_POST = do_GET

    def answer(self, status, body, headers, cut=False):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def cut(name, content, parts):
    size = -(-len(content) // parts)
    return {f"{name}.{n + 1:03}": content[n * size : (n + 1) * size] for n in range(parts)}


def tree(folder):
    """Every file's content, hidden ones too."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
