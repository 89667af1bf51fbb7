import pathlib
import subprocess
import sys
import tempfile

with tempfile.TemporaryDirectory() as folder:
    file: pathlib.Path = pathlib.Path(folder, "note")
    file.write_text("kept")
    reader: str = "import sys; print(open(sys.argv[1]).read())"
    printed: str = subprocess.check_output([sys.executable, "-c", reader, str(file)], text=True, timeout=30)
    assert printed.strip() == "kept", printed

print("children", "work")
