"""Git repositories for tests."""

import subprocess

from needs import need_program
from samples import write_files


def commit(root, files):
    """Writes the files and commits them, in a repository that is made if need be."""
    need_program("git")
    write_files(root, files)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "--", *files], ["commit", "--no-gpg-sign", "-m", "Change"]):
        subprocess.run(["git", *author, *words], cwd=root, check=True, capture_output=True)
    return root
