def submit(client, url, /, **edits):
    """Post a form as the page shows it, with `edits`; return the errors."""
    form = client.get(url).context["adminform"].form
    values = {field.name: field.value() for field in form} | edits
    reply = client.post(
        url, {name: value for name, value in values.items() if value is not None and value is not False}
    )
    return {} if reply.status_code == 302 else reply.context["adminform"].form.errors
