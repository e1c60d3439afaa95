#include "client/shell.h"

#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct shell shell_for(const struct daemon *daemon)
{
    return (struct shell){.folder = temp_folder(), .url = daemon->url};
}

static _Noreturn void become_shell(struct shell shell, const char *command)
{
    setenv("PATH", text("%s:%s", build_folder(), getenv("PATH")), 1);
    setenv("MATMUL_URL", shell.url, 1);
    setenv("no_proxy", "*", 1);
    unsetenv("MATMUL_TOKEN");
    if (freopen("/dev/null", "r", stdin) && chdir(shell.folder) == 0)
        execlp("bash", "bash", "-euo", "pipefail", "-c", command, NULL);
    _exit(127);
}

struct outcome shell_run(struct shell shell, const char *command)
{
    const char *logs = temp_folder(), *out_path = file_write(text("%s/out", logs), bytes_of("")),
               *err_path = file_write(text("%s/err", logs), bytes_of(""));
    int ends[2];
    assert_int_equal(shell.is_terminal ? openpty(&ends[0], &ends[1], NULL, NULL, NULL) : pipe(ends), 0);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        dup2(shell.is_terminal ? ends[1] : open(err_path, O_WRONLY | O_CLOEXEC), STDERR_FILENO);
        setenv("PRINTED", out_path, 1);
        become_shell(shell, command);
    }
    close(ends[1]);
    int copy = open(out_path, O_WRONLY | O_CLOEXEC);
    char chunk[16384];
    for (ssize_t size; (size = read(ends[0], chunk, sizeof chunk)) > 0;)
        assert_int_equal(write(copy, chunk, (size_t)size), size);
    close(copy);
    close(ends[0]);
    int status;
    waitpid(pid, &status, 0);
    return (struct outcome){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), file_read(out_path),
                            file_read(err_path).data};
}

struct bytes shell_expect(struct shell shell, const char *command)
{
    struct outcome outcome = shell_run(shell, command);
    if (outcome.status != 0)
        fail_with("%s\nexited with %d:\n%s%.2000s", command, outcome.status, outcome.err, outcome.out.data);
    return outcome.out;
}

void shell_expect_failure(struct shell shell, const char *command, int status, const char *mention)
{
    struct outcome outcome = shell_run(shell, command);
    if (outcome.status != status || !strstr(outcome.err, mention) || outcome.out.size > 0)
        fail_with("%s\nshould exit with %d and say \"%s\", but exited with %d:\n%s%.2000s", command, status, mention,
                  outcome.status, outcome.err, outcome.out.data);
}

void shell_save(struct shell shell, const char *name, struct bytes contents)
{
    file_write(text("%s/%s", shell.folder, name), contents);
}
