# Reads lines of "SLOT gGROUP", "SLOT mMARKER" or "SLOT tTAG" (set) and "SLOT" (clear). When its input
# ends, its owner is dead, and it ends the groups and the marked or tagged processes that are still set.
trap '' HUP INT QUIT TERM TSTP
last=0
while read -r slot target; do
  eval "slot$slot=\$target"
  [ "$slot" -gt "$last" ] && last=$slot
done
groups= markers= tags=
while [ "$last" -ge 0 ]; do
  eval "target=\$slot$last"
  case $target in
    g*) groups="$groups ${target#g}" ;;
    # All 19 digits, since a shorter text would match the limits of other processes.
    m???????????????????) markers="$markers -e ${target#m}" ;;
    t????????????????????) tags="$tags ${target#t}" ;;
  esac
  last=$((last - 1))
done

# The groups of the tagged processes. The name is in two parts, so that no line of `ps` shows it here.
if [ -n "$tags" ]; then
  name=MCPOOL_PROCESS listed=$(ps axeww -o pgid= -o command=)
  for tag in $tags; do
    found=$(printf '%s\n' "$listed" | grep -F " ${name}_TAG=$tag" | while read -r group rest; do echo "$group"; done)
    for group in $found; do [ "$group" -gt 1 ] && groups="$groups $group"; done
  done
fi

# Sets $detached to the marked processes outside $groups.
find_detached() {
  detached=
  [ -n "$markers" ] || return
  for file in $(grep -lsF $markers /proc/[0-9]*/limits); do
    file=${file%/limits}
    read -r stat <"$file/stat" || continue
    set -- ${stat##*) }
    case "$groups " in *" $3 "*) ;; *) detached="$detached ${file#/proc/}" ;; esac
  done
}

# Sends the signals to each of $detached that is still marked. A process's folder stays with that
# process and is empty after it, so a process that has since been given the id is spared.
signal_detached() {
  for pid in $detached; do
    cd "/proc/$pid" && grep -qsF $markers limits || continue
    for signal; do [ -e stat ] && kill "-$signal" "$pid"; done
  done
  cd /
}

for group in $groups; do kill -TERM "-$group"; kill -CONT "-$group"; done
find_detached
signal_detached TERM CONT
tenths=20
while [ -n "$groups$detached" ] && [ $((tenths -= 1)) -ge 0 ]; do
  sleep 0.1
  left=
  for group in $groups; do kill -0 "-$group" && left="$left $group"; done
  groups=$left left=
  for pid in $detached; do kill -0 "$pid" && left="$left $pid"; done
  detached=$left
done
for group in $groups; do kill -KILL "-$group"; done
# A process may fork while it is killed, so look again.
groups=
for round in 1 2 3; do
  find_detached
  [ -n "$detached" ] || break
  signal_detached KILL
done
