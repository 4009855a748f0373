"""Debian's ZoneMinder on loopback, with its own MariaDB and Apache. It needs a private mount namespace."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

from tests.programs import find_free_port, wait_until
from tests.vms.waiting import wait_for_response

USERNAME, PASSWORD = "tourwatch", "p@ss &w=rd+%41"
WEB_USER = {"user": "www-data", "group": "www-data", "extra_groups": [], "cwd": "/"}
OPTIONS = {
    "ZM_CHECK_FOR_UPDATES": 0,
    "ZM_TELEMETRY_DATA": 0,
    "ZM_SHOW_PRIVACY": 0,
    "ZM_DYN_SHOW_DONATE_REMINDER": 0,
    "ZM_OPT_USE_API": 1,
    "ZM_OPT_USE_AUTH": 1,
    "ZM_AUTH_HASH_SECRET": "a secret for loopback",
    "ZM_TIMEZONE": "UTC",
}
# Debian's conf-available/zoneminder.conf lacks the rewrite rules that the API needs.
APACHE_CONFIG = """
ServerName 127.0.0.1
Listen 127.0.0.1:{port}
User www-data
Group www-data
PidFile /run/apache.pid
ErrorLog "{directory}/apache.log"
CustomLog "{directory}/access.log" "%t %m %U %>s"
Include /etc/apache2/mods-enabled/*.load
Include /etc/apache2/mods-enabled/*.conf
Include /etc/apache2/mods-available/rewrite.load
Include /etc/apache2/mods-available/cgi.load
Include /etc/apache2/conf-available/zoneminder.conf
<Directory /usr/share/zoneminder/www/api>
    RewriteEngine on
    RewriteBase /zm/api
    RewriteCond %{{REQUEST_FILENAME}} !-f
    RewriteRule ^ app/webroot/index.php [L]
</Directory>
"""


def run_sql(statements):
    subprocess.run(["mariadb"], input=statements, text=True, check=True)


class ZoneMinder:
    """Monitor 1 records ``stream_url`` only on a trigger. Monitor 2 is stopped."""

    def __init__(self, directory, stream_url, size):
        directory.mkdir()
        port = find_free_port()
        self.url, self._directory = f"http://127.0.0.1:{port}/zm", directory
        self._mount_private_directories()
        self._start_database()
        self._configure_database(stream_url, size)
        (directory / "apache.conf").write_text(APACHE_CONFIG.format(port=port, directory=directory))
        subprocess.run(["/usr/sbin/apache2", "-f", directory / "apache.conf"], check=True, start_new_session=True)
        subprocess.run(["zmpkg.pl", "start"], check=True, **WEB_USER)
        self._token = wait_for_response(self._log_in)

    def call_api(self, path):
        with urlopen(f"{self.url}/api/{path}.json?token={self._token}", timeout=60) as response:
            return json.load(response)

    def list_events(self):
        return [item["Event"] for item in self.call_api("events")["events"]]

    def is_capturing(self):
        return self.call_api("monitors/1")["monitor"]["Monitor_Status"]["Status"] == "Connected"

    def revoke_tokens(self):
        run_sql(f"UPDATE zm.Users SET TokenMinExpiry = UNIX_TIMESTAMP() WHERE Username = '{USERNAME}'")

    def open_events_page(self, page):
        page.goto(f"{self.url}/index.php?view=events")
        page.fill("[name=username]", "admin")
        page.fill("[name=password]", "admin")
        page.click("button[type=submit]")
        page.wait_for_load_state()
        page.goto(f"{self.url}/index.php?view=events")
        page.get_by_text("Forced Web").first.wait_for()

    def _log_in(self):
        form = urlencode({"user": "admin", "pass": "admin"}).encode()
        with urlopen(f"{self.url}/api/host/login.json", form, timeout=60) as response:
            return json.load(response)["access_token"]

    def _mount_private_directories(self):
        for path in ("/run", "/dev/shm", "/var/lib/mysql", "/var/lib/php/sessions", "/var/cache/zoneminder"):
            subprocess.run(["mount", "--types", "tmpfs", "tmpfs", path], check=True)
        shutil.copytree("/etc/zm", self._directory / "config")
        (self._directory / "config" / "zm.conf").chmod(0o644)
        (self._directory / "config" / "conf.d" / "99-paths.conf").write_text(
            "ZM_PATH_SWAP=/run/zm\nZM_DIR_EXPORTS=/run/zm\n"
        )
        (self._directory / "logs").mkdir()
        for name, path in (("config", "/etc/zm"), ("logs", "/var/log/zm")):
            subprocess.run(["mount", "--bind", self._directory / name, path], check=True)
        for path in ("/run/zm", "/var/log/zm", "/var/cache/zoneminder/events", "/var/cache/zoneminder/temp"):
            Path(path).mkdir(exist_ok=True)
            shutil.chown(path, "www-data", "www-data")

    def _start_database(self):
        Path("/run/mysqld").mkdir()
        shutil.chown("/run/mysqld", "mysql")
        with (self._directory / "mariadb.log").open("w") as log:
            subprocess.run(["mariadb-install-db", "--user=mysql"], check=True, stdout=log, stderr=log)
            subprocess.Popen(["/usr/sbin/mariadbd", "--user=mysql", "--skip-networking"], stdout=log, stderr=log)
        wait_until(lambda: subprocess.run(["mariadb-admin", "ping"], capture_output=True).returncode == 0)

    def _configure_database(self, stream_url, size):
        php = ["php", "-r", "echo password_hash($argv[1], PASSWORD_BCRYPT);", PASSWORD]
        password_hash = subprocess.check_output(php, text=True)
        run_sql(
            Path("/usr/share/zoneminder/db/zm_create.sql").read_text()
            + "".join(f"UPDATE Config SET Value = '{value}' WHERE Name = '{name}';" for name, value in OPTIONS.items())
            + f"""
            GRANT ALL ON zm.* TO zmuser@localhost IDENTIFIED BY 'zmpass';
            UPDATE Users SET APIEnabled = 1;
            INSERT INTO Monitors (Id, Name, Type, `Function`) VALUES (2, 'stopped', 'Ffmpeg', 'None');
            INSERT INTO Users (Username, Password, Enabled, APIEnabled, Monitors)
                VALUES ('{USERNAME}', '{password_hash}', 1, 1, 'Edit');
            INSERT INTO Monitors (Id, Name, Type, `Function`, Method, Path, Width, Height, Colours, SaveJPEGs,
                VideoWriter, ImageBufferCount, MaxImageBufferCount, PreEventCount, StorageId)
                VALUES (1, 'gate', 'Ffmpeg', 'Nodect', 'rtpRtsp', '{stream_url}',
                    {size[0]}, {size[1]}, 4, 3, 0, 5, 0, 5, 1);
            """
        )
