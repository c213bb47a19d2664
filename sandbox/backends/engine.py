"""Questions to the Docker engine, and its images."""

from __future__ import annotations

import hashlib
import io
import os
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import docker
from docker.errors import DockerException, ImageNotFound

from kraal.runtime.errors import NoSandboxError, SandboxError
from kraal.runtime.text import one_line
from kraal.sandbox.backends import USER, host
from kraal.sandbox.inside.views import PRIVATE, WORKSPACE

LABEL = "kraal.owner"


class Engine:
    def __init__(self) -> None:
        with _reported("the engine cannot be reached"):
            client = docker.from_env(use_ssh_client=True)
            self._api, self._images = client.api, client.images
            info, here = self._api.info(), os.uname()
        self.local = (info["KernelVersion"], info["Name"]) == (here.release, here.nodename)
        if not (info["MemoryLimit"] and info["PidsLimit"]):
            raise SandboxError("the engine cannot limit memory and processes, for want of cgroups")

    def sweep(self) -> None:
        """Remove what never started, because `docker run` was killed along with its caller."""
        with suppress(DockerException, OSError):
            for found in self._api.containers(filters={"label": LABEL, "status": "created"}):
                if time.time() - found["Created"] > 600:
                    self.remove(found["Id"])

    def remove(self, container: str) -> None:
        with suppress(DockerException, OSError):
            self._api.remove_container(container, v=True, force=True)

    def process(self, container: str) -> int:
        with _reported("the container cannot be found"):
            return int(self._api.inspect_container(container)["State"]["Pid"])

    def volumes(self, image: str) -> set[str]:
        """Those that an image declares. It is pulled first if it is not here."""
        cause = f"The image {one_line(image)} is not here and cannot be pulled. Check its name"
        with _reported(cause, NoSandboxError):
            try:
                found = self._images.get(image).attrs
            except ImageNotFound:
                found = self._images.pull(image).attrs
        return {os.path.normpath(path) for path in found["Config"].get("Volumes") or ()}

    def empty_image(self) -> str:
        """A few links and files, for the host's programs to be mounted in."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path, target in host.links().items():
                link = tarfile.TarInfo(path[1:])
                link.type, link.linkname = tarfile.SYMTYPE, target
                tar.addfile(link)
            # The root is read-only whoever owns these. Where FUSE serves it, as for rootless
            # Docker, it is asked for a folder's access list whenever anyone else passes through.
            for path in ("/etc", "/usr", "/usr/local", PRIVATE, WORKSPACE):
                folder = tarfile.TarInfo(path[1:])
                folder.type, folder.mode, (folder.uid, folder.gid) = tarfile.DIRTYPE, 0o755, USER
                tar.addfile(folder)
            for path, text in host.FILES.items():
                file = tarfile.TarInfo(path[1:])
                file.size = len(text)
                tar.addfile(file, io.BytesIO(text.encode()))
        tag = hashlib.sha256(archive.getvalue()).hexdigest()[:12]
        with _reported("an image cannot be made"):
            if not self._api.images(f"kraal-host:{tag}", quiet=True):
                self._api.import_image_from_data(archive.getvalue(), "kraal-host", tag)
        return f"kraal-host:{tag}"


@contextmanager
def _reported(cause: str, kind: type[SandboxError] = SandboxError) -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:
        raise kind(f"{cause} ({one_line(str(error)[-300:])})") from None
