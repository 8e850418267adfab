WITH chosen AS (FROM features JOIN surveyed USING (number) WHERE (kind, subject, detail) = ($kind, $subject, $detail))
SELECT conversation_id, chosen.run_id, path, failed, last_turn_at, arg_min(left(prompt, 400), started_at)
FROM chosen JOIN runs USING (conversation_id)
GROUP BY ALL
ORDER BY failed DESC, last_turn_at DESC, conversation_id
