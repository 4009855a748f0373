# Run HAProxy. Reload it when the certificate is renewed, and when a replica returns: a stream stays where it began,
# so the replica would otherwise be left idle. A reload ends open streams, which callers open again.

work=$(mktemp -d)
mkfifo "$work/log"
fingerprint() { cat /etc/tourwatch/tls/* "$work/returns" 2>/dev/null | cksum; }
loaded=$(fingerprint)

while read -r line; do
    printf '%s\n' "$line"
    case $line in "Server http/"*" is UP"*) echo >> "$work/returns" ;; esac
done < "$work/log" &

haproxy -W -db -f /etc/tourwatch/config/haproxy.cfg > "$work/log" &
master=$!

# Some images are stopped with USR1.
trap 'kill -USR1 $master; wait $master; exit 0' TERM USR1

while kill -0 $master 2>/dev/null; do
    current=$(fingerprint)
    if [ "$current" != "$loaded" ]; then
        loaded=$current
        kill -USR2 $master
    fi
    sleep 1
done
exit 1
