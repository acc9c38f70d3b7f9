/* The line on which the process of one client asks for what its service has declared (wire/service.h). */
#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"
#include "supervisor/service_question.h"
#include "supervisor/service_rights.h"
#include "supervisor/service_run.h"
#include "wire/service.h"

enum {
    DEATH_PATIENCE_MS = 2000,
};

struct service_line {
    struct service_run *run;
    struct watch *watch;
    char *question; /* that awaits the user's answer, or its turn */
    bool is_asking;
};

/* `fd` may be negative. If this fails, the process is gone, and the end of the line will show. */
static void reply(const struct service_line *line, int32_t result, int fd)
{
    send_with_fds(watch_fd(line->watch), &result, sizeof result, &(struct message_fds){ { fd }, fd >= 0 });
}

static void ask_next_question(struct service_run *run);

static void end_question(struct service_line *line, int result)
{
    text_replace(&line->question, NULL);
    line->is_asking = false;
    reply(line, result, -1);
}

static void on_answered(void *context, int result)
{
    struct service_line *line = context;
    question_close(&line->run->question);
    end_question(line, result);
    ask_next_question(line->run);
}

/* The user gets one question at a time, the oldest client's first. */
static void ask_next_question(struct service_run *run)
{
    LIST_EACH(each, &run->lines) {
        struct service_line *line = *each;
        if (run->question || !line->question)
            continue;
        run->question = question_ask(run->services->loop, line->question, on_answered, line);
        line->is_asking = true;
        if (!run->question)
            end_question(line, -EIO);
    }
}

/* The question begins with the service's own words, so a subverted helper cannot ask for something else. */
static void confirm(struct service_line *line, struct slice details)
{
    const char *question = line->run->service.question;
    if (!question) {
        reply(line, SERVICE_UNDECLARED, -1);
        return;
    }
    AUTO_FREE char *raw = slice_dup(details), *printable = text_printable_lines(raw);
    line->question = xasprintf("%s\n%s", question, printable);
    ask_next_question(line->run);
}

static void hand_over(const struct service_line *line, int fd_or_error)
{
    AUTO_CLOSE int fd = fd_or_error;
    reply(line, MIN(fd, 0), fd);
}

static void answer(struct service_line *line, const struct service_request *request)
{
    const struct service *service = &line->run->service;
    switch (request->kind) {
    case SERVICE_CONNECT:
        hand_over(line, service_connect_target(service, request->index));
        break;
    case SERVICE_OPEN:
        hand_over(line, service_open_file(service, request->index));
        break;
    case SERVICE_RECORD:
        reply(line, service_add_to_journal(service, line->run->services->dir, request->text), -1);
        break;
    case SERVICE_CONFIRM:
        confirm(line, request->text);
        break;
    }
}

static void close_line(struct service_line *line)
{
    struct service_run *run = line->run;
    LIST_EACH(each, &run->lines)
        if (*each == line)
            LIST_REMOVE(&run->lines, each_index);
    run->services->client_count--;
    if (line->is_asking)
        question_close(&run->question);
    watch_close(&line->watch);
    free(line->question);
    free(line);
}

/* Descriptors that lie unread in a socket count against the user's limit, and at that limit we could pass on none. */
static bool awaits_answer(const struct service_line *line)
{
    int unread = 0;
    return line->question || ioctl(watch_fd(line->watch), SIOCOUTQ, &unread) < 0 || unread > 0;
}

static void on_request(void *context)
{
    struct service_line *line = context;
    char packet[SERVICE_REQUEST_LIMIT + 1];
    ssize_t n = recv(watch_fd(line->watch), packet, sizeof packet, MSG_DONTWAIT);
    if (n < 0 && errno == EAGAIN)
        return;
    struct service_request request;
    if (n > 0 && !awaits_answer(line) && service_request_parse((struct slice){ packet, (size_t)n }, &request)) {
        answer(line, &request);
        return;
    }
    struct service_run *run = line->run;
    close_line(line);
    ask_next_question(run);
    LIST_EACH(each, &run->services->runs)
        service_endpoint_admit(*each);
}

int service_line_open(struct service_run *run, int fd)
{
    AUTO_FREE struct service_line *line = xcalloc(1, sizeof *line);
    line->run = run;
    line->watch = watch_readable(run->services->loop, fd, on_request, line);
    if (!line->watch)
        return -EIO;
    LIST_ADD(&run->lines, take_ptr(&line));
    run->services->client_count++;
    return 0;
}

/* These processes are no children of ours, so we cannot wait for them. But each holds its line until it dies. */
void service_lines_close(struct service_run *run)
{
    int64_t deadline = monotonic_ms() + DEATH_PATIENCE_MS;
    while (run->lines.len > 0) {
        struct service_line *line = run->lines.items[run->lines.len - 1];
        struct pollfd hangup = { .fd = watch_fd(line->watch) };
        TEMP_FAILURE_RETRY(poll(&hangup, 1, (int)MAX(deadline - monotonic_ms(), 0)));
        close_line(line);
    }
}
