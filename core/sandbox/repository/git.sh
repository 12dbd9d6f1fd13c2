#!/bin/sh
# This stands in for git inside Carryon's sandbox, where the repository's config is read-only.
#
# A command that may change the config runs on a copy of it. If the copy has changed afterwards, Carryon is asked to
# make the same change to the real file, and does so only if the change is harmless. This script is a convenience
# and no guard: without it, the config simply cannot be written.
git=@GIT@

options=0 value= command=
for word; do
    if [ -n "$value" ]; then
        value=
    else
        case $word in
            -C | -c | --git-dir | --work-tree | --namespace | --config-env) value=1 ;;
            -*) ;;
            *) command=$word; break ;;
        esac
    fi
    options=$((options + 1))
done
case $command in
    "" | add | commit | diff | grep | log | ls-files | rev-parse | show | status) exec "$git" "$@" ;;
    branch | checkout | config | fetch | pull | push | remote | submodule | switch) words="$command $* " ;;
    *) words="$("$git" config --get "alias.$command" 2>/dev/null) $* " ;;
esac
case $words in
    branch\ * | checkout\ * | config\ * | remote\ * | submodule\ * | switch\ *) ;;
    push*\ -u* | push*\ -[a-z]u\ * | push*\ --set-upstream\ * | fetch*\ --set-upstream\ * | pull*\ --set-upstream\ *) ;;
    push\ *) [ -n "$("$git" config --get push.autoSetupRemote)" ] || exec "$git" "$@" ;;
    *) exec "$git" "$@" ;;
esac

# Print where git has a file or folder, with the options that stand before the command.
where() {
    question=$1; shift
    given=$# seen=0
    for word; do
        [ $((seen += 1)) -le $options ] && set -- "$@" "$word"
    done
    shift $given
    "$git" "$@" rev-parse --path-format=absolute $question 2>/dev/null
}
refuse() {
    echo "error: git's config was not changed: $1" >&2
    exit 1
}
common=$(where --git-common-dir "$@") && [ -w "$common" ] && [ -f "$common/config" ] && [ ! -w "$common/config" ] ||
    exec "$git" "$@"
case $words in  # the first would move branches before it is refused, and installers go on to write after the second
    remote*\ remote\ rename\ * | remote*\ remote\ remove\ * | remote*\ remote\ rm\ *)
        refuse "a remote cannot be changed from inside the sandbox. Ask a person." ;;
    config*\ core.hooks[Pp]ath\ ?*)
        refuse "core.hooksPath cannot be changed from inside the sandbox. Pass \`git -c\` instead, or ask a person." ;;
esac

copy=$(mktemp -d "$common/carryon-XXXXXXXX") || exit
trap 'rm -rf "$copy" "$copy".*' EXIT
trap 'exit 130' HUP INT TERM
ln -s "$common"/* "$copy" && rm "$copy/config" && cat "$common/config" | tee "$copy/config" >"$copy.old" || exit
for name in packed-refs shallow; do
    [ -L "$copy/$name" ] || ln -s "$common/$name" "$copy"
done

# A hook must not see the copy, since the tests that it runs may use other repositories.
export REAL_GIT_HOOKS="$(where "--git-path hooks" "$@")" REAL_GIT_OPTIONS="$GIT_CONFIG_PARAMETERS"
mkdir "$copy.hooks"
for hook in "$REAL_GIT_HOOKS"/*; do
    case ${hook##*/} in *.*) continue ;; esac
    [ -f "$hook" ] && [ -x "$hook" ] || continue
    printf '%s\n' '#!/bin/sh' 'unset GIT_COMMON_DIR; export GIT_CONFIG_PARAMETERS="$REAL_GIT_OPTIONS"' \
        'exec "$REAL_GIT_HOOKS/${0##*/}" "$@"' >"$copy.hooks/${hook##*/}"
    chmod +x "$copy.hooks/${hook##*/}"
done
case $words in
    config\ * | submodule\ *) ;;  # the first runs no hook, and the second gives its children a clean environment
    *) set -- -c gc.auto=0 -c maintenance.auto=false -c core.hooksPath="$copy.hooks" "$@" ;;
esac

GIT_COMMON_DIR=$copy "$git" "$@"
status=$?
# Renaming the current branch replaces the link to HEAD, where it should have replaced the file.
[ -L "$copy/HEAD" ] || mv "$copy/HEAD" "$common/HEAD"
[ "$(cat "$copy.old")" = "$(cat "$copy/config")" ] && exit $status

mv "$copy/config" "$copy.new"
waited=0
while [ -e "$copy.new" ] && [ $((waited += 1)) -le 300 ]; do
    sleep 0.1
done
[ -e "$copy.done" ] && exit $status
refuse "$(cat "$copy.refused" 2>/dev/null || echo "Carryon did not answer. Try again later.")"
