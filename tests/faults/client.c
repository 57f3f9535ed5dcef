/* Trains through the C API, as `tenon train` would, and prints a summary in the same form.
 * Usage: fault_client NET DATA EPOCHS BATCH DEVICE OUT [locale | fork | threads | unclosed] */
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <tenon/tenon.h>
#include <unistd.h>

typedef struct Job {
    const char *net, *data, *device, *out;
    int64_t epochs, batch;
    tn_context *context;
    tn_metrics metrics;
} Job;

static void print_notice(const char *message, void *user) {
    (void)user;
    fprintf(stderr, "%s\n", message);
}

static void *train(void *argument) {
    Job *job = argument;
    job->context = tn_open(job->device);
    tn_set_notice_handler(job->context, print_notice, NULL);
    tn_model *model = tn_model_open(job->context, job->net, NULL);
    tn_data_options data_options = {.size = sizeof data_options, .use = TN_DATA_TRAIN};
    tn_data *data = tn_model_open_data(model, job->data, &data_options);
    tn_model_adapt(model, data);
    tn_data *validation = tn_data_open_validation(data, NULL);
    tn_train_options options = {.size = sizeof options, .epochs = job->epochs, .batch = job->batch, .out = job->out};
    tn_train(model, data, validation, &options);
    job->metrics.size = sizeof job->metrics;
    tn_evaluate(model, validation, job->batch, &job->metrics, NULL);
    tn_data_free(validation);
    tn_data_free(data);
    tn_model_free(model);
    return NULL;
}

static int report(const Job *job) {
    setlocale(LC_ALL, "C");
    if (tn_error(job->context) != TN_OK) {
        fprintf(stderr, "error: %s\n", tn_error_message(job->context));
        return 1;
    }
    printf("{\"accuracy\": %.17g, \"loss\": %.17g, \"device\": \"%s\", \"fallbacks\": %lld, \"kernels\": %lld, "
           "\"recoveries\": %lld}\n",
           job->metrics.accuracy, job->metrics.loss, tn_device_name(job->context),
           (long long)tn_count(job->context, TN_COUNT_FALLBACKS), (long long)tn_count(job->context, TN_COUNT_KERNELS),
           (long long)tn_count(job->context, TN_COUNT_RECOVERIES));
    return fflush(stdout) != 0;
}

static int train_and_report(Job *job) {
    train(job);
    int status = report(job);
    tn_close(job->context);
    return status;
}

/* The child meets an error on the inherited context, and then trains on a new one. The parent's must still work. */
static int train_in_child(Job *job) {
    tn_context *inherited = tn_open(job->device);
    tn_array *x = tn_store(tn_arange(inherited, TN_F32, 4)), *sum = tn_sum(x, TN_NO_DIMS, false);
    tn_finish(inherited);
    pid_t child = fork();
    if (child == 0) {
        tn_item(sum);
        fprintf(stderr, "inherited: %s\n", tn_error_message(inherited));
        tn_close(inherited);
        _exit(train_and_report(job));
    }
    int status = 1;
    waitpid(child, &status, 0);
    bool still_works = tn_item(sum) == 6;
    tn_close(inherited);
    return status != 0 || !still_works;
}

static int train_in_threads(Job *job) {
    Job other = *job;
    other.out = NULL;
    pthread_t thread;
    if (pthread_create(&thread, NULL, train, &other) != 0)
        return 1;
    train(job);
    pthread_join(thread, NULL);
    int status = report(&other) || report(job);
    tn_close(other.context);
    tn_close(job->context);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 7)
        return 2;
    Job job = {.net = argv[1],
               .data = argv[2],
               .epochs = strtoll(argv[3], NULL, 10),
               .batch = strtoll(argv[4], NULL, 10),
               .device = argv[5],
               .out = argv[6]};
    const char *manner = argc > 7 ? argv[7] : "";
    if (strcmp(manner, "locale") == 0 && !setlocale(LC_ALL, "de_DE.UTF-8"))
        return 77;
    if (strcmp(manner, "fork") == 0)
        return train_in_child(&job);
    if (strcmp(manner, "threads") == 0)
        return train_in_threads(&job);
    if (strcmp(manner, "unclosed") != 0)
        return train_and_report(&job);
    train(&job);
    return report(&job);
}
