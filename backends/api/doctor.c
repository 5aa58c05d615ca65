/* Records the doctor's findings. */
#include "backends/api/doctor.h"

void doctor_try(struct doctor *doctor, const char *workspace, const char *settings,
                const char *script)
{
    doctor->run(doctor, workspace, settings, (const char *[]){"/bin/sh", "-c", script, NULL});
}

bool doctor_succeeded(const struct doctor *doctor)
{
    return result_exit_code(&doctor->result) == 0;
}

bool doctor_note(struct doctor *doctor, const char *name, enum health health, const char *detail,
                 const char *fix)
{
    vector_push(doctor->arena, &doctor->findings,
                {name, health, text_format(doctor->arena, "%s", detail),
                 fix && *fix ? text_format(doctor->arena, "%s", fix) : NULL});
    return health != HEALTH_FAIL;
}

bool doctor_judge(struct doctor *doctor, const char *name, bool worked, const char *detail)
{
    const struct error *error = &doctor->result.error;
    if (doctor->result.status == STATUS_ERROR)
        return doctor_note(doctor, name, HEALTH_FAIL, error->message, error->remedy);
    if (!worked)
        return doctor_note(doctor, name, HEALTH_FAIL,
                           text_format(doctor->arena, "not as expected: %s", detail),
                           "this is a fault in bx or the kernel; do not rely on this guard");
    return doctor_note(doctor, name, HEALTH_OK, detail, NULL);
}
