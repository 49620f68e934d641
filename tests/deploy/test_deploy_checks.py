"""What other people's tools say of the files in deploy/."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.processes import ROOT

DEPLOY = ROOT / "deploy"


def tool(name, *arguments, env=None):
    program = shutil.which(name) or pytest.skip(f"{name} is not installed")
    variables = {"PATH": os.environ["PATH"], **(env or {})}
    return subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, env=variables, timeout=60
    )


def test_compose_file():
    command = "docker-compose", "-f", DEPLOY / "compose.yaml", "config"
    ran = tool(*command, env={"REDIS_PASSWORD": "pass", "TIDEMILL_API_TOKEN": "token"})
    assert (ran.returncode, ran.stderr) == (0, "")
    worker = yaml.safe_load(ran.stdout)["services"]["worker"]
    assert worker["environment"]["TIDEMILL_URL"] == "redis://:pass@redis:6379"
    assert "TIDEMILL_API_TOKEN" in tool(*command, env={"REDIS_PASSWORD": "pass"}).stderr


def test_kustomization():
    ran = tool("kustomize", "build", DEPLOY)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "maxmemory-policy noeviction" in ran.stdout and "image: tidemill:" in ran.stdout


def test_kubernetes_schemas():
    pytest.importorskip("kubernetes_validate")
    files = [DEPLOY / f"kubernetes/{name}.yaml" for name in ("redis", "worker", "gateway")]
    ran = tool(sys.executable, "-m", "kubernetes_validate", "--strict", *files)
    assert ran.returncode == 0 and ran.stdout.count("passed") == 6, ran.stdout + ran.stderr


def test_systemd_unit(tmp_path):
    unit = tmp_path / "tidemill-worker.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/tidemill/bin/tidemill", sys.executable))
    ran = tool("systemd-analyze", "verify", unit)
    assert ran.returncode == 0 and unit.name not in ran.stderr, ran.stderr


def test_alerts_and_the_scaling_query(tmp_path):
    cases = yaml.safe_load((Path(__file__).parent / "alerts_test.yaml").read_text())
    [trigger] = yaml.safe_load((DEPLOY / "kubernetes/scaling.yaml").read_text())["spec"]["triggers"]
    cases["rule_files"] = [str(DEPLOY / "alerts.yaml")]
    cases["tests"][0]["promql_expr_test"][0]["expr"] = trigger["metadata"]["query"]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    ran = tool("promtool", "test", "rules", tmp_path / "cases.json")
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_image_has_its_sources_and_no_root():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    admitted = re.findall(r"^!([^/\n]+)", (ROOT / ".dockerignore").read_text(), re.M)
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.M)
    assert sorted(" ".join(copies).split()) == sorted(admitted)
    assert all((ROOT / name).exists() for name in admitted)
    assert int(re.findall(r"^USER (\d+)$", dockerfile, re.M)[-1]) > 0
