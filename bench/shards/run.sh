#!/bin/sh
# Times a split row on loopback, and between two network namespaces that a link of 1 Gbit/s joins.
# It makes them itself, which needs root, and removes them.
#
# usage: python3 -m tools.dev.results shards-times sudo bench/shards/run.sh PROGRAM
set -eu
program=${1:?the path of logitkit-bench-shards}
a=logitkit-$$-a
b=logitkit-$$-b
listener=

clean_up() {
    [ -z "$listener" ] || kill "$listener" || true
    ip netns delete "$a" || true
    ip netns delete "$b" || true
}
trap clean_up EXIT
trap 'exit 1' INT TERM

ip netns add "$a"
ip netns add "$b"
ip link add wire netns "$a" type veth peer name wire netns "$b"
host=1
for each in "$a" "$b"; do
    ip -n "$each" address add "192.0.2.$host/24" dev wire
    ip -n "$each" link set lo up
    ip -n "$each" link set wire up
    tc -n "$each" qdisc add dev wire root tbf rate 1gbit burst 16kb latency 50ms
    host=2
done

# The first rank listens in the first namespace, at $2. The second is in the namespace $1,
# and its CSV is left in $rows.
time_between() {
    ip netns exec "$a" taskset -c 0 "$program" listen "$2" 5000 &
    listener=$!
    rows=$(ip netns exec "$1" taskset -c 1 "$program" connect "$2" 5000)
    wait "$listener"
    listener=
}

time_between "$a" 127.0.0.1
echo "$rows" | sed '1s/^/link,times target,/; 1!s/^/loopback,,/'
time_between "$b" 192.0.2.1
echo "$rows" | sed '1d; s|^|1 Gbit/s,≥ 5,|'
