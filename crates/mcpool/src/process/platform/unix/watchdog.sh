# Reads lines of "SLOT GROUP" (set) and "SLOT" (clear). When its input ends, its owner is dead,
# and it ends the process groups that are still set.
trap '' HUP INT QUIT TERM TSTP
last=0
while read -r slot group; do
  eval "slot$slot=\$group"
  [ "$slot" -gt "$last" ] && last=$slot
done
while [ "$last" -ge 0 ]; do
  eval "set -- \"\$@\" \$slot$last"
  last=$((last - 1))
done
for group; do kill -TERM "-$group"; kill -CONT "-$group"; done
tenths=20
while [ $# -gt 0 ] && [ $((tenths -= 1)) -ge 0 ]; do
  sleep 0.1
  for group; do
    shift
    kill -0 "-$group" && set -- "$@" "$group"
  done
done
for group; do kill -KILL "-$group"; done
